import { type Address, formatAddress } from '../base/address';
import { backoffMs } from '../base/backoff';
import { now } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import { ask } from '../connection/ask';
import { Connection } from '../connection/connection';
import { handshake } from '../connection/handshake';
import type { ConnectionSettings } from '../connection/settings';
import type { Argument } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { Leases, type PoolSettings } from './leases';

/** What the nodes of one client have in common. */
export interface NodeContext {
  readonly connection: ConnectionSettings;
  readonly pool: PoolSettings;
  readonly events: Events;
  /** The node opened, may be dialled again, or has just failed with this error. */
  onNodeChange(node: Node, error?: SlotwiseError): void;
  /** The node was working, and is not. */
  onNodeLost(node: Node): void;
}

/** The calls that were accepted for a node and have not settled. */
export class Backlog {
  commands = 0;
  bytes = 0;
}

const FIRST_REDIAL_MS = 25;
const LONGEST_REDIAL_MS = 400;
/** A connection that ends sooner than this counts as a failed attempt, or one that flaps would be dialled flat out. */
const SHORT_LIVED_MS = 250;

/** One server: a shared, pipelined connection that is dialled on demand, and a pool of leased ones. */
export class Node {
  readonly label: string;
  readonly backlog = new Backlog();
  /** The shared connection, while it takes commands. */
  open: Connection | undefined = undefined;
  /** Why it last stopped working, until it works again. */
  failure: SlotwiseError | undefined = undefined;

  private connection: Connection | undefined = undefined;
  private dialling: Promise<void> | undefined = undefined;
  private pool: Leases | undefined = undefined;
  private failures = 0;
  private openedAt = 0;
  /** Runs while it backs off from dialling. */
  private rest: NodeJS.Timeout | undefined = undefined;
  private closed = false;

  constructor(
    readonly address: Address,
    private readonly context: NodeContext,
  ) {
    this.label = formatAddress(address);
  }

  get leases(): Leases {
    this.pool ??= new Leases(this.address, this.context.connection, this.context.pool);
    return this.pool;
  }

  get resting(): boolean {
    return this.rest !== undefined;
  }

  get busy(): boolean {
    return this.connection?.idle === false || this.pool?.busy === true;
  }

  /** Dials, unless it is connected, dialling or backing off. */
  connect(): void {
    if (this.connection !== undefined || this.resting || this.closed) return;
    const connection = new Connection(this.address, this.context.connection);
    this.connection = connection;
    connection.onClose = (error) => this.onClose(error);
    this.dialling = handshake(connection, this.context.connection).then(
      () => this.onOpen(connection),
      () => {},
    );
  }

  /** Sends one of the client's own commands, with a single attempt to connect. */
  async ask(...command: Argument[]): Promise<Reply> {
    this.connect();
    const { connection } = this;
    await this.dialling;
    if (connection === undefined) throw this.failure;
    return ask(connection, command);
  }

  /** Lets the shared connection finish what it carries, then ends it. The next command dials afresh. */
  hangUp(): void {
    const connection = this.open;
    if (connection === undefined) return;
    this.open = undefined;
    connection.onClose = () => {
      this.connection = undefined;
      if (!this.closed) this.context.onNodeChange(this);
    };
    connection.finish();
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.rest);
    this.connection?.destroy();
    this.pool?.close();
  }

  private onOpen(connection: Connection): void {
    if (connection.failure !== undefined) return;
    this.open = connection;
    this.openedAt = now();
    this.failure = undefined;
    this.context.events.announce('nodeUp', { node: this.label });
    this.context.onNodeChange(this);
  }

  private onClose(error: SlotwiseError): void {
    const wasSteady = this.open !== undefined && now() - this.openedAt >= SHORT_LIVED_MS;
    const isNews = this.failure === undefined;
    this.open = undefined;
    this.connection = undefined;
    this.failure = error;
    if (this.closed) return;
    if (wasSteady) this.failures = 0;
    const delayMs = wasSteady ? 0 : backoffMs(this.failures++, FIRST_REDIAL_MS, LONGEST_REDIAL_MS);
    this.rest = setTimeout(() => {
      this.rest = undefined;
      this.context.onNodeChange(this);
    }, delayMs);
    if (isNews) {
      this.context.events.announce('nodeDown', { node: this.label, error });
      this.context.onNodeLost(this);
    }
    this.context.onNodeChange(this, error);
  }
}
