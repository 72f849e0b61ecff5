import { type Address, formatAddress } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import type { Credentials } from '../base/options';
import { clearInterval, detached, now, setInterval } from '../base/timers';
import { Connection, sendDirect } from '../connection/connection';
import { handshake, loginCommand } from '../connection/handshake';
import type { ConnectionSettings } from '../connection/socket';
import { Watchdog, type WatchdogTarget } from '../connection/watchdog';
import type { Argument } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import { Counters } from './counters';
import type { Lease } from './lease';
import { ConnectionPool, type PoolSettings } from './pool';
import { Profile } from './profile';
import { Redial } from './redial';
import { recall } from './unblock';

/** What the nodes of one client have in common. */
export interface NodeContext {
  readonly connection: ConnectionSettings;
  readonly pool: PoolSettings;
  readonly events: Events;
  /** By address, the nodes inside the open push connections. */
  readonly pushConnections: Map<string, Set<Node>>;
  /** Set for connections that carry no writes. */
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

/** One server: a shared, pipelined connection that is dialled on demand, and a pool of leased ones. */
export class Node implements WatchdogTarget {
  readonly label: string;
  readonly backlog = new NodeBacklog();
  readonly counters: Counters;
  readonly profile = new Profile(this);
  /** The shared connection, while it takes commands. */
  open: Connection | undefined = undefined;
  /** Why it last stopped working, until it works again. */
  failure: SlotwiseError | undefined = undefined;
  replaced = false;
  /** Equal for a primary and its replicas, and kept through a failover. */
  shardId: object | undefined = undefined;

  private connection: Connection | undefined = undefined;
  /** The id of the server that the latest connection reached, if it said. */
  private serverId: string | undefined = undefined;
  /** From a sign that its address leads to another server, until a new connection shows where it does. */
  private mayHaveMoved = false;
  private watchdog: Watchdog | undefined = undefined;
  private dialling: Promise<void> | undefined = undefined;
  private madePool: ConnectionPool | undefined = undefined;
  private readerNode: Node | undefined = undefined;
  private reachedBefore = false;
  private heartbeat: NodeJS.Timeout | undefined = undefined;
  private readonly redial = new Redial(() => this.context.onNodeChange(this));
  private hangingUp = false;
  private announced: 'nodeUp' | 'nodeDown' | undefined = undefined;
  private closed = false;
  private excludedUntil = 0;

  constructor(
    readonly address: Address,
    private readonly context: NodeContext,
    /** Set on a reader: the node whose counters and events it shares. */
    private readonly parent?: Node,
  ) {
    this.label = formatAddress(address);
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
    this.readerNode ??= new Node(
      this.address,
      { ...context, connection: { ...context.connection, readsFromReplica: true } },
      this,
    );
    if (this.closed) this.readerNode.close();
    return this.readerNode;
  }

  get carriesNoWrites(): boolean {
    return this.context.carriesNoWrites === true;
  }

  get isReader(): boolean {
    return this.parent !== undefined;
  }

  get connected(): boolean {
    return this.open !== undefined || this.readerNode?.open !== undefined;
  }

  /** Whether anything at its address has ever taken a connection. */
  get wasReached(): boolean {
    return this.reachedBefore || this.connection?.reached === true;
  }

  get backingOff(): boolean {
    return this.redial.backingOff;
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
    this.watchdog = new Watchdog(connection, { ...settings, identify: undefined }, this);
    connection.onClose = (error) => this.onClose(error, connection.abandoned);
    // A reader's first read must already know whether there is any data.
    const alongside = this.isReader ? () => this.profile.checkSync(connection) : undefined;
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
    if (replaced && !this.replaced) void this.recallBlocked();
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

  /** Its address may now lead to another server, which only new connections reach. */
  reconnect(): void {
    this.mayHaveMoved = true;
    this.madePool?.expire();
    this.hangUp();
    this.connectIfMoved();
  }

  /** Reconnects if it is connected to any server but these, which the map has at its address. */
  expect(ids: ReadonlySet<string>, haveChanged: boolean): void {
    const isAstray = ({ open, serverId }: Node): boolean =>
      open !== undefined && (serverId === undefined ? haveChanged : !ids.has(serverId));
    if (isAstray(this)) void this.recallBlocked().then(() => this.reconnect());
    else if (this.companions.some(isAstray)) this.reconnect();
  }

  /** For a connection that was made before there was a map to check its server against. */
  async identify(): Promise<void> {
    await this.dialling;
    const { open } = this;
    if (open === undefined || this.serverId !== undefined) return;
    try {
      const serverId = await this.context.connection.identify?.(open);
      if (this.connection === open) this.serverId = serverId;
    } catch (error) {
      open.destroy(error as SlotwiseError);
    }
  }

  /** Its reads go on to the primary. */
  dropReader(): void {
    const reader = this.readerNode;
    this.readerNode = undefined;
    reader?.close();
    if (reader) this.context.onNodeChange(reader);
  }

  disconnect(error: SlotwiseError): void {
    this.connection?.destroy(error);
  }

  /** Leased connections may be blocked, so they are replaced as they come free instead. */
  logIn(credentials: Credentials): Promise<unknown> {
    this.madePool?.expire();
    return Promise.all([
      this.open && sendDirect(this.open, loginCommand(credentials)),
      this.readerNode?.logIn(credentials),
    ]);
  }

  close(): void {
    this.closed = true;
    this.readerNode?.close();
    this.redial.stop();
    clearInterval(this.heartbeat);
    this.connection?.destroy();
    this.madePool?.close();
  }

  /** What is not written now stays provably unsent, whatever becomes of the node. */
  onSilent(): void {
    const connection = this.connection as Connection;
    if (this.watchdog?.established && this.isReader) {
      // It carries only reads, which the primary can serve at once.
      connection.abandon('it is not answering');
      return;
    }
    if (this.watchdog?.established) connection.pause();
    this.open = undefined;
    this.failure = connection.lost('it is not answering');
    this.context.onNodeLost(this);
    this.context.onNodeChange(this);
  }

  onHeardAgain(): void {
    const connection = this.connection as Connection;
    if (!this.watchdog?.established) return;
    connection.resume();
    this.failure = undefined;
    if (!this.hangingUp) this.open = connection;
    this.context.onNodeChange(this);
  }

  /** The other lasting connections to its address. They go where the shared one does. */
  private get companions(): Node[] {
    if (this.isReader || this.carriesNoWrites) return [];
    const pushConnections = this.context.pushConnections.get(this.label) ?? [];
    return this.readerNode ? [this.readerNode, ...pushConnections] : [...pushConnections];
  }

  /** A server that does not know that it has been replaced keeps its blocked commands waiting. */
  private async recallBlocked(): Promise<void> {
    const { open, serverId, madePool: pool } = this;
    if (!open || !pool || serverId === undefined) return;
    pool.expire();
    await Promise.all(pool.blocked.map((pooled) => recall(pooled, open, serverId)));
  }

  /** Ending a subscriber's connection loses messages, so the shared one finds out first whether that is needed. */
  private connectIfMoved(): void {
    if (this.mayHaveMoved && this.companions.length > 0) this.connect();
  }

  /** Ends the connections that reached another server than the shared one just has. */
  private onReached(serverId: string | undefined): void {
    const isElsewhere = (other: string | undefined): boolean =>
      other === undefined || serverId === undefined ? this.mayHaveMoved : other !== serverId;
    this.madePool?.retire(isElsewhere);
    for (const { open } of this.companions.filter((node) => isElsewhere(node.serverId)))
      open?.destroy(open.lost('its address now leads to another server'));
    this.serverId = serverId;
    this.mayHaveMoved = false;
  }

  private onOpen(connection: Connection, serverId: string | undefined): void {
    if (connection.failure !== undefined) return;
    this.onReached(serverId);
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
    this.connectIfMoved();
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
