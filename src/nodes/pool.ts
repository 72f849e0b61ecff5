import { createPool, type Pool } from 'generic-pool';
import type { Address } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import { clearTimeout, detached, setImmediate, setTimeout } from '../base/timers';
import { Connection, sendDirect } from '../connection/connection';
import { handshake, isOccupied } from '../connection/handshake';
import type { ConnectionSettings } from '../connection/socket';
import type { Reply } from '../protocol/reader';
import type { Lease } from './lease';
import { Redial } from './redial';

export interface PoolSettings {
  max: number;
  idleMs: number;
}

/** A connection that one caller has to itself. */
export interface PooledConnection {
  readonly connection: Connection;
  /** The server's id for it, by which a blocked command is interrupted. Null if the user may not ask. */
  clientId: Promise<Reply>;
  /** Gives the id of the server that it reached. */
  readonly ready: Promise<string | undefined>;
  idleTimer?: NodeJS.Timeout;
}

/**
 * A blocking call may not take the last connections, or such calls could starve every other use. An `overflow` lease
 * has others waiting behind it, who may hold the pool: it is given a connection beyond the limit if need be.
 */
export type Priority = 'blocking' | 'normal' | 'overflow';

const SHELVE_AFTER_MS = 100;

/** One node's pool of connections. Nothing waits here: the router keeps a request until `hasRoom`. */
export class ConnectionPool {
  private readonly pool: Pool<PooledConnection>;
  private readonly open = new Set<Connection>();
  /** For each connection that is past its handshake, the id of its server. */
  private readonly serverIds = new WeakMap<Connection, string | undefined>();
  private readonly holders = new Set<Lease>();
  /** Given back lately, and lent again from here: a checkout from generic-pool costs more than the call. */
  private readonly idle: PooledConnection[] = [];
  private shelving: NodeJS.Timeout | undefined = undefined;
  private readonly expired = new WeakSet<Connection>();
  /** Those whose server was too busy to give their id. It is asked again when they are next lent. */
  private readonly unidentified = new WeakSet<Connection>();
  private blockingHolders = 0;
  /** The connections beyond the limit, which the pool does not know. */
  private readonly extra = new Set<PooledConnection>();
  /** After a failed dial, connections are dialled one at a time, with pauses. */
  private trial: 'due' | 'running' | undefined = undefined;
  private readonly redial = new Redial(() => this.onChange());
  private closed = false;

  constructor(
    private readonly address: Address,
    private readonly connectionSettings: ConnectionSettings,
    private readonly settings: PoolSettings,
    private readonly onChange: (error?: SlotwiseError) => void,
  ) {
    this.pool = createPool<PooledConnection>(
      {
        // generic-pool retries a failed creation without pause, so `lend` awaits the handshake instead.
        create: async () => detached(() => this.dial()),
        validate: async (pooled) => {
          clearTimeout(pooled.idleTimer);
          return this.isUsable(pooled);
        },
        destroy: async ({ connection, idleTimer }) => {
          clearTimeout(idleTimer);
          connection.destroy();
        },
      },
      { max: Math.min(settings.max, Number.MAX_SAFE_INTEGER), fifo: false, testOnBorrow: true },
    );
  }

  get busy(): boolean {
    return this.holders.size > 0;
  }

  /** The connections that blocking calls hold. */
  get blocked(): PooledConnection[] {
    return [...this.holders].flatMap(({ priority, pooled }) =>
      priority === 'blocking' && pooled ? [pooled] : [],
    );
  }

  hasRoom(priority: Priority): boolean {
    const { max } = this.settings;
    if (this.holders.size >= max || this.closed) return false;
    if (priority === 'blocking' && this.blockingHolders >= Math.max(1, Math.floor((max * 7) / 8)))
      return false;
    return !this.mustDial || (this.trial !== 'running' && !this.redial.backingOff);
  }

  /** Tells the lease of its connection, or why it has none. */
  async lend(lease: Lease): Promise<void> {
    const isFull = this.holders.size >= this.settings.max || this.closed;
    const isTrial = this.trial === 'due' && this.mustDial;
    if (isTrial) this.trial = 'running';
    this.holders.add(lease);
    if (lease.priority === 'blocking') this.blockingHolders++;
    const pooled = isFull ? this.dialExtra() : (this.takeIdle() ?? (await this.pool.acquire()));
    try {
      await pooled.ready;
    } catch (error) {
      this.trial = 'due';
      if (!this.redial.backingOff && !this.closed) this.redial.backOff();
      this.release(lease, pooled, error as SlotwiseError);
      lease.onFailed(error as SlotwiseError);
      return;
    }
    if (this.unidentified.delete(pooled.connection))
      pooled.clientId = detached(() => this.askForId(pooled.connection));
    lease.onConnected(pooled);
    if (!isTrial) return;
    this.trial = undefined;
    this.redial.reset();
    this.onChange();
  }

  /** A connection that still awaits a reply is ended, since the next lease would get that reply. */
  release(lease: Lease, pooled: PooledConnection, error?: SlotwiseError): void {
    if (this.extra.delete(pooled)) pooled.connection.destroy();
    else if (pooled.connection.idle && this.isUsable(pooled) && !this.closed) {
      this.idle.push(pooled);
      this.shelving ??= setTimeout(() => this.shelve(), SHELVE_AFTER_MS).unref();
    } else void this.pool.destroy(pooled);
    this.holders.delete(lease);
    if (lease.priority === 'blocking') this.blockingHolders--;
    this.onChange(error);
  }

  /** Has the present connections end as they come free. */
  expire(): void {
    for (const connection of this.open) this.expired.add(connection);
  }

  /** Ends these connections once they owe no reply, though they be lent: a lease would go on using its own. */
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
    this.redial.stop();
    this.disconnect();
    this.shelve();
    void this.pool.drain().then(() => this.pool.clear());
  }

  private isUsable({ connection }: PooledConnection): boolean {
    return connection.failure === undefined && !this.expired.has(connection);
  }

  /** Hands the pool the idle ones, and ends those that stay unused. Its own evictor would run on a test's fake clock. */
  private shelve(): void {
    clearTimeout(this.shelving);
    this.shelving = undefined;
    for (const pooled of this.idle.splice(0)) {
      pooled.idleTimer = setTimeout(() => pooled.connection.destroy(), this.settings.idleMs).unref();
      void this.pool.release(pooled);
    }
  }

  private takeIdle(): PooledConnection | undefined {
    for (let pooled = this.idle.pop(); pooled; pooled = this.idle.pop()) {
      if (this.isUsable(pooled)) return pooled;
      void this.pool.destroy(pooled);
    }
    return undefined;
  }

  private get mustDial(): boolean {
    return this.open.size <= this.holders.size;
  }

  private dialExtra(): PooledConnection {
    const pooled = detached(() => this.dial());
    this.extra.add(pooled);
    return pooled;
  }

  private askForId(connection: Connection): Promise<Reply> {
    return sendDirect(connection, ['CLIENT', 'ID']).catch((error: SlotwiseError) => {
      if (isOccupied(error)) this.unidentified.add(connection);
      return null;
    });
  }

  private dial(): PooledConnection {
    const connection = new Connection(this.address, this.connectionSettings);
    this.open.add(connection);
    connection.onClose = () => this.open.delete(connection);
    let id: Reply = null;
    const ready = handshake(connection, this.connectionSettings, async () => {
      id = await this.askForId(connection);
    });
    const clientId = ready
      .then((serverId) => {
        this.serverIds.set(connection, serverId);
        return id;
      })
      .catch(() => null);
    // A connection that is ended at birth still fails its lease, where a closed one would be dialled again.
    if (this.closed) setImmediate(() => connection.destroy());
    return { connection, clientId, ready };
  }
}
