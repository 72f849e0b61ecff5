import { createPool, type Pool } from 'generic-pool';
import type { Address } from '../base/address';
import { redialDelayMs } from '../base/backoff';
import type { SlotwiseError } from '../base/errors';
import { clearTimeout, detached, LONGEST_TIMER_MS, setImmediate, setTimeout } from '../base/timers';
import { Connection, sendDirect } from '../connection/connection';
import { handshake, isRejection } from '../connection/handshake';
import type { ConnectionSettings } from '../connection/socket';
import type { Reply } from '../protocol/reader';
import { Waitlist } from './waitlist';

export interface PoolSettings {
  max: number;
  idleMs: number;
}

/** A connection that one caller has to itself. */
export interface PooledConnection {
  readonly connection: Connection;
  /** The server's id for it, by which a blocked command is interrupted. Null if the user may not ask. */
  readonly clientId: Promise<Reply>;
  /** Gives the id of the server that it reached. */
  readonly ready: Promise<string | undefined>;
}

/**
 * A blocking call may not take the last leases, or such calls could starve every other use. An urgent borrower has
 * others waiting behind it, who may hold the leases: it never waits, and is given one beyond the limit if need be.
 */
export type Priority = 'blocking' | 'normal' | 'overflow';

export interface Borrower {
  readonly priority: Priority;
  readonly pooled: PooledConnection | undefined;
  /** The borrower now holds the lease, and must give it back. */
  onLease(lease: PooledConnection): void;
  onLeaseFailed(error: SlotwiseError): void;
}

const ON_HAND_MS = 100;

/** One node's pool of leased connections. */
export class ConnectionPool {
  private readonly pool: Pool<PooledConnection>;
  private readonly open = new Set<Connection>();
  /** For each connection that is past its handshake, the id of its server. */
  private readonly serverIds = new WeakMap<Connection, string | undefined>();
  /** generic-pool cannot withdraw a request, so borrowers wait here and it is asked only when it has room. */
  private readonly waiting = { blocking: new Waitlist<Borrower>(), normal: new Waitlist<Borrower>() };
  private readonly holders = new Set<Borrower>();
  /** Given back lately, and lent again from here: a checkout from generic-pool costs more than the call. */
  private readonly idle: PooledConnection[] = [];
  private shelving: NodeJS.Timeout | undefined = undefined;
  private expired = new Set<Connection>();
  private blockingHolders = 0;
  /** The two lists take turns. */
  private lastServed: Priority = 'blocking';
  /** The leases beyond the limit, which the pool does not know. */
  private readonly extra = new Set<PooledConnection>();
  /** Failed dials in a row. After one, connections are dialled one at a time, with pauses. */
  private failures = 0;
  private pause: NodeJS.Timeout | 'dialling' | undefined = undefined;
  private closed = false;

  constructor(
    private readonly address: Address,
    private readonly connectionSettings: ConnectionSettings,
    private readonly settings: PoolSettings,
  ) {
    const { max, idleMs } = settings;
    this.pool = createPool<PooledConnection>(
      {
        // generic-pool retries a failed creation without pause, so the borrower awaits the handshake instead.
        create: async () => detached(() => this.dial()),
        validate: async (lease) => this.isUsable(lease),
        destroy: async ({ connection }) => connection.destroy(),
      },
      {
        max: Math.min(max, Number.MAX_SAFE_INTEGER),
        fifo: false,
        testOnBorrow: true,
        idleTimeoutMillis: Math.min(idleMs, Number.MAX_SAFE_INTEGER),
        evictionRunIntervalMillis: Math.min(Math.ceil(idleMs / 2), LONGEST_TIMER_MS),
        numTestsPerEvictionRun: Math.min(max, Number.MAX_SAFE_INTEGER),
      },
    );
  }

  get busy(): boolean {
    return this.holders.size > 0;
  }

  /** The leases that blocking calls hold. */
  get blocked(): PooledConnection[] {
    return [...this.holders].flatMap(({ priority, pooled }) =>
      priority === 'blocking' && pooled ? [pooled] : [],
    );
  }

  borrow(borrower: Borrower): void {
    if (borrower.priority === 'overflow') void this.lend(borrower);
    else this.waiting[borrower.priority].add(borrower);
    this.dispense();
  }

  /** Returns whether the borrower was still waiting its turn. If not, it will be called back. */
  withdraw(borrower: Borrower): boolean {
    return this.waiting.blocking.delete(borrower) || this.waiting.normal.delete(borrower);
  }

  /** A connection that still awaits a reply is ended, since the next borrower would get that reply. */
  giveBack(borrower: Borrower, lease: PooledConnection): void {
    if (this.extra.delete(lease)) lease.connection.destroy();
    else if (lease.connection.idle && this.isUsable(lease) && !this.closed) {
      this.idle.push(lease);
      this.shelving ??= setTimeout(() => this.shelve(), ON_HAND_MS).unref();
    } else void this.pool.destroy(lease);
    this.holders.delete(borrower);
    if (borrower.priority === 'blocking') this.blockingHolders--;
    this.dispense();
  }

  /** Has the present connections end as they come free. */
  expire(): void {
    this.expired = new Set(this.open);
  }

  /** Ends these connections once they owe no reply, though they be lent: a borrower would go on using its own. */
  retire(isElsewhere: (serverId: string | undefined) => boolean): void {
    for (const connection of this.open)
      if (this.serverIds.has(connection) && isElsewhere(this.serverIds.get(connection))) connection.finish();
  }

  /** Ends every connection; the pool stays usable. */
  disconnect(error?: SlotwiseError): void {
    for (const connection of this.open) connection.destroy(error);
  }

  close(): void {
    this.closed = true;
    this.disconnect();
    this.shelve();
    void this.pool.drain().then(() => this.pool.clear());
  }

  private isUsable({ connection }: PooledConnection): boolean {
    return connection.failure === undefined && !this.expired.has(connection);
  }

  /** Hands the pool what is on hand, so that it ends those that stay unused. */
  private shelve(): void {
    clearTimeout(this.shelving);
    this.shelving = undefined;
    for (const lease of this.idle.splice(0)) void this.pool.release(lease);
  }

  private takeOnHand(): PooledConnection | undefined {
    for (let lease = this.idle.pop(); lease; lease = this.idle.pop()) {
      if (this.isUsable(lease)) return lease;
      void this.pool.destroy(lease);
    }
    return undefined;
  }

  private dispense(): void {
    const { max } = this.settings;
    const mostBlocking = Math.max(1, Math.floor((max * 7) / 8));
    while (this.holders.size < max && !this.closed) {
      const normal = this.waiting.normal.first;
      const blocking = this.blockingHolders < mostBlocking ? this.waiting.blocking.first : undefined;
      const borrower = this.lastServed === 'normal' ? (blocking ?? normal) : (normal ?? blocking);
      if (borrower === undefined) return;
      if (this.failures > 0 && this.open.size <= this.holders.size) {
        if (this.pause !== undefined) return;
        this.pause = 'dialling';
      }
      this.withdraw(borrower);
      this.lastServed = borrower.priority;
      void this.lend(borrower);
    }
  }

  private async lend(borrower: Borrower): Promise<void> {
    const isFull = this.holders.size >= this.settings.max || this.closed;
    this.holders.add(borrower);
    if (borrower.priority === 'blocking') this.blockingHolders++;
    const lease = isFull ? this.dialExtra() : (this.takeOnHand() ?? (await this.pool.acquire()));
    try {
      await lease.ready;
    } catch (error) {
      this.backOff();
      this.giveBack(borrower, lease);
      const others = isRejection(error as SlotwiseError)
        ? [...this.waiting.normal, ...this.waiting.blocking]
        : [];
      for (const other of others) this.withdraw(other);
      for (const failed of [borrower, ...others]) failed.onLeaseFailed(error as SlotwiseError);
      return;
    }
    borrower.onLease(lease);
    if (this.pause !== 'dialling') return;
    this.failures = 0;
    this.pause = undefined;
    this.dispense();
  }

  private backOff(): void {
    if (typeof this.pause === 'object') return;
    this.pause = setTimeout(
      () => {
        this.pause = undefined;
        this.dispense();
      },
      redialDelayMs(this.failures++),
    ).unref();
  }

  private dialExtra(): PooledConnection {
    const lease = detached(() => this.dial());
    this.extra.add(lease);
    return lease;
  }

  private dial(): PooledConnection {
    const connection = new Connection(this.address, this.connectionSettings);
    this.open.add(connection);
    connection.onClose = () => this.open.delete(connection);
    const ready = handshake(connection, this.connectionSettings);
    const clientId = ready
      .then((serverId) => {
        this.serverIds.set(connection, serverId);
        return sendDirect(connection, ['CLIENT', 'ID']);
      })
      .catch(() => null);
    // A lease that is ended at birth still fails its borrower, where a closed one would be dialled again.
    if (this.closed) setImmediate(() => connection.destroy());
    return { connection, clientId, ready };
  }
}
