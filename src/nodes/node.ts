import { type Address, formatAddress } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import type { Credentials } from '../base/options';
import { clearInterval, detached, now, setInterval } from '../base/timers';
import type { CongestionControl } from '../connection/congestion';
import { Connection, sendDirect } from '../connection/connection';
import { askForResp3, handshake, isRejection, loginCommand } from '../connection/handshake';
import type { PendingCommand } from '../connection/matcher';
import { askIdentity } from '../connection/probe';
import type { ConnectionSettings } from '../connection/socket';
import { Watchdog, type WatchdogTarget } from '../connection/watchdog';
import type { Argument } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import { Counters } from './counters';
import { Endpoint } from './endpoint';
import type { Lease } from './lease';
import { ConnectionPool, type PoolSettings } from './pool';
import { Profile } from './profile';
import { Redial } from './redial';

/** What the nodes of one client have in common. */
export interface NodeContext {
  readonly connection: ConnectionSettings;
  readonly pool: PoolSettings;
  readonly events: Events;
  /** By address, the nodes inside the open push connections. */
  readonly pushConnections: Map<string, Set<Node>>;
  /** Set for push connections, which carry no writes. */
  readonly carriesNoWrites?: boolean;
  /** The node opened, may be dialled again, or has just failed with this error. */
  onNodeChange(node: Node, error?: SlotwiseError): void;
  /** The node was working, and is not. */
  onNodeLost(node: Node): void;
  /** Its pool may have room, or a dial for it has just failed with this error. */
  onPoolChange(node: Node, error?: SlotwiseError): void;
}

/** The calls that were accepted for a node and have not settled, or whose replies its connections still owe. */
export class NodeBacklog {
  commands = 0;
  bytes = 0;
}

const HEARTBEAT_MS = 500;
const EXCLUSION_MS = 1000;
/** A silent replica may be busy with a slow read, which the primary is to be spared. It is given at least this long. */
const SLOW_READ_MS = 5000;

/** One server: a shared, pipelined connection that is dialled on demand, and a pool of leased ones. */
export class Node implements WatchdogTarget {
  readonly label: string;
  readonly backlog = new NodeBacklog();
  readonly counters: Counters;
  readonly profile = new Profile(this);
  readonly endpoint: Endpoint;
  /** The shared connection, while it takes commands. */
  open: Connection | undefined = undefined;
  /** Why it last stopped working, until it works again. */
  failure: SlotwiseError | undefined = undefined;
  replaced = false;
  /** Equal for a primary and its replicas, and kept through a failover. */
  shardId: object | undefined = undefined;
  /** Resolves once the latest dial has worked or failed. */
  dialling: Promise<void> | undefined = undefined;
  /** `pool` and `reader`, if they have been needed. */
  madePool: ConnectionPool | undefined = undefined;
  madeReader: Node | undefined = undefined;

  private connection: Connection | undefined = undefined;
  private watchdog: Watchdog | undefined = undefined;
  private reachedBefore = false;
  private heartbeat: NodeJS.Timeout | undefined = undefined;
  private readonly redial = new Redial(() => this.context.onNodeChange(this));
  private hangingUp = false;
  private announced: 'nodeUp' | 'nodeDown' | undefined = undefined;
  private closed = false;
  private excludedUntil = 0;
  /** That of the latest connection that opened. */
  private congestion: CongestionControl | undefined = undefined;

  constructor(
    readonly address: Address,
    private readonly context: NodeContext,
    /** Set on a reader: the node whose counters and events it shares. */
    private readonly parent?: Node,
  ) {
    this.label = formatAddress(address);
    this.endpoint = new Endpoint(this, context);
    this.counters = parent?.counters ?? new Counters();
  }

  get pool(): ConnectionPool {
    this.madePool ??= detached(
      () =>
        new ConnectionPool(this.address, this.context.connection, this.context.pool, (error) =>
          this.context.onPoolChange(this, error),
        ),
    );
    return this.madePool;
  }

  /**
   * The same server, by a connection on which it serves reads as a replica. The shared one must not, or it
   * would go on serving the primary's reads, stale, after a demotion.
   */
  get reader(): Node {
    const { context } = this;
    this.madeReader ??= new Node(
      this.address,
      { ...context, connection: { ...context.connection, readsFromReplica: true } },
      this,
    );
    if (this.closed) this.madeReader.close();
    return this.madeReader;
  }

  get carriesNoWrites(): boolean {
    return this.context.carriesNoWrites === true;
  }

  get isReader(): boolean {
    return this.parent !== undefined;
  }

  get connected(): boolean {
    return this.open !== undefined || this.madeReader?.open !== undefined;
  }

  /** Whether anything at its address has ever taken a connection. */
  get wasReached(): boolean {
    return this.reachedBefore || this.connection?.reached === true;
  }

  get backingOff(): boolean {
    return this.redial.backingOff;
  }

  get roundTripMs(): number | undefined {
    return this.congestion?.roundTripMs;
  }

  /** Whether it is known not to answer. A first dial, or the one after a lost connection, has yet to show that. */
  get isDown(): boolean {
    const { watchdog, failure } = this;
    if (failure === undefined || isRejection(failure)) return false;
    if (watchdog?.established) return watchdog.responsiveness === 'unresponsive';
    return this.redial.hasJustFailed || (watchdog?.responsiveness === 'silent' && !this.redial.isFirstDial);
  }

  get busy(): boolean {
    return this.connection?.idle === false || this.madePool?.busy === true;
  }

  /** Whether calls that it has been sent may never be answered unless it is replaced. */
  get stuck(): boolean {
    return (
      this.failure !== undefined &&
      ((this.watchdog?.established === true && this.connection?.owesReplies === true) ||
        this.madePool?.busy === true)
    );
  }

  /** Whether it has lately refused to serve, so that a call which has a choice should go elsewhere. */
  get isExcluded(): boolean {
    return this.excludedUntil > 0 && now() < this.excludedUntil;
  }

  exclude(): void {
    this.excludedUntil = now() + EXCLUSION_MS;
  }

  /** Dials, unless it is connected, dialling or backing off. */
  connect(): void {
    if (this.connection === undefined && !this.backingOff && !this.closed) detached(() => this.dial());
  }

  private dial(): void {
    const settings = this.context.connection;
    const connection = new Connection(this.address, settings);
    this.connection = connection;
    this.redial.onDial();
    // A probe only asks whether anything answers.
    const watchdog = new Watchdog(connection, { ...settings, identify: undefined }, this);
    this.watchdog = watchdog;
    if (this.carriesNoWrites) connection.reader.allowResp3();
    connection.congestion.roundTripMs = this.roundTripMs;
    connection.onClose = (error) => this.onClose(error, connection.abandoned);
    const alongside = async (): Promise<void> => {
      [watchdog.identity] = await Promise.all([
        this.carriesNoWrites ? askForResp3(connection) : askIdentity(connection),
        // A reader's first read must already know whether there is any data.
        this.isReader && this.profile.checkSync(connection),
      ]);
    };
    this.dialling = handshake(connection, settings, alongside).then(
      (serverId) => this.onOpen(connection, serverId),
      () => {},
    );
  }

  /** Sends one of the client's own commands, with a single attempt to connect. */
  async sendDirect(...command: Argument[]): Promise<Reply> {
    this.connect();
    const { connection } = this;
    await this.dialling;
    if (connection === undefined) throw this.failure;
    return sendDirect(connection, command);
  }

  /** Makes sure that a reply is due on the open connection. */
  ping(): void {
    if (this.open?.idle) sendDirect(this.open, ['PING']).catch(() => {});
  }

  /** Silence tells nothing on a blocked connection, so while any is lent the shared one is kept talking. */
  lend(lease: Lease): void {
    void this.pool.lend(lease);
    this.heartbeat ??= setInterval(() => {
      if (!this.pool.busy) {
        clearInterval(this.heartbeat);
        this.heartbeat = undefined;
      } else {
        this.connect();
        this.ping();
        this.context.onPoolChange(this);
      }
    }, HEARTBEAT_MS).unref();
  }

  /** Takes note of whether the map has given its slots to others. */
  setReplaced(replaced: boolean): void {
    if (replaced && !this.replaced) void this.endpoint.recallBlocked();
    this.replaced = replaced;
    if (!replaced || this.failure === undefined) return;
    if (this.watchdog?.established) this.watchdog.checkReplaced();
    else this.madePool?.disconnect(this.failure);
  }

  /** Lets the shared connection finish what it carries, then ends it. The next command dials afresh. */
  hangUp(): void {
    const connection = this.open;
    if (connection === undefined) return;
    this.open = undefined;
    this.hangingUp = true;
    connection.finish();
  }

  /** Has later commands go on new connections. */
  renewConnections(): void {
    this.madePool?.expire();
    this.hangUp();
  }

  /** Its reads go on to the primary. */
  dropReader(): void {
    const reader = this.madeReader;
    this.madeReader = undefined;
    reader?.close();
    if (reader) this.context.onNodeChange(reader);
  }

  disconnect(error: SlotwiseError): void {
    this.connection?.destroy(error);
  }

  /** Leased connections may be blocked, so they are replaced as they come free instead. */
  logIn(credentials: Credentials): Promise<unknown> {
    this.madePool?.expire();
    const { open } = this;
    // Over RESP2, a subscribed connection takes no login.
    const takesLogin = open !== undefined && (open.speaksResp3 || !this.carriesNoWrites);
    return Promise.all([
      takesLogin && sendDirect(open, loginCommand(credentials)),
      ...this.endpoint.companions.map((companion) => companion.logIn(credentials)),
    ]);
  }

  close(): void {
    this.closed = true;
    this.madeReader?.close();
    this.redial.stop();
    clearInterval(this.heartbeat);
    this.connection?.destroy();
    this.madePool?.close();
  }

  /** What is not written during a silence stays provably unsent, whatever becomes of the node. */
  onResponsivenessChange(): void {
    const connection = this.connection as Connection;
    const { established, responsiveness } = this.watchdog as Watchdog;
    if (responsiveness !== 'responsive') {
      if (established) connection.pause();
      this.open = undefined;
      this.failure = connection.lost('it is not answering');
      this.context.onNodeLost(this);
    } else if (established) {
      connection.resume();
      this.failure = undefined;
      if (!this.hangingUp) this.open = connection;
    }
    this.context.onNodeChange(this);
    // It shows whether that was a slow command, or the round trip has grown.
    this.ping();
  }

  /** The primary takes over a replica's reads that cannot be what keeps it busy. The others it gets only late. */
  whileSilent(silentMs: number): void {
    if (this.parent === undefined) return;
    const connection = this.connection as Connection;
    const isForPrimary = ({ written, spec, settings }: PendingCommand): boolean =>
      !written || spec?.fast || silentMs > Math.max(SLOW_READ_MS, (settings?.timeoutMs ?? 0) / 2);
    this.exclude();
    connection.withdraw(isForPrimary, connection.lost('it is not answering'));
    // A map that no longer has the replica ends the wait.
    if (connection.owesReplies) this.context.onNodeLost(this.parent);
  }

  onClogged(): void {
    const connection = this.connection as Connection;
    this.hangingUp = true;
    connection.destroy(connection.lost('it was taken up with replies that nobody waited for'));
  }

  private onOpen(connection: Connection, serverId: string | undefined): void {
    if (connection.failure !== undefined) return;
    this.endpoint.onReached(serverId);
    if (this.congestion) connection.congestion.inherit(this.congestion);
    this.congestion = connection.congestion;
    (this.watchdog as Watchdog).established = true;
    this.open = connection;
    this.redial.onOpen();
    this.failure = undefined;
    this.counters.connects++;
    if (this.isNews('nodeUp')) this.context.events.announce('nodeUp', { node: this.label });
    this.context.onNodeChange(this);
  }

  private onClose(error: SlotwiseError, abandoned: boolean): void {
    const wasMeant = this.hangingUp && !abandoned;
    this.reachedBefore = this.wasReached;
    this.watchdog?.stop();
    this.watchdog = undefined;
    this.open = undefined;
    this.connection = undefined;
    this.hangingUp = false;
    this.failure = wasMeant && !this.closed ? undefined : error;
    if (this.closed) return;
    if (!wasMeant) this.onDown(error);
    // The leased connections take the same path as the one that died.
    if (abandoned) this.madePool?.disconnect(error);
    this.context.onNodeChange(this, this.failure);
    this.endpoint.connectIfMoved();
  }

  private isNews(state: 'nodeUp' | 'nodeDown'): boolean {
    const server = this.parent ?? this;
    const isNews = server.announced !== state;
    server.announced = state;
    return isNews;
  }

  private onDown(error: SlotwiseError): void {
    this.redial.backOff();
    if (!this.isNews('nodeDown')) return;
    this.context.events.announce('nodeDown', { node: this.label, error });
    this.context.onNodeLost(this);
  }
}
