export type Bytes = string | Buffer;

/** One command of a pipeline: a `SET` where it has a value, otherwise a `GET` or a `DEL`. */
export interface Step {
  readonly key: string;
  readonly value: string | undefined;
  readonly deletes?: true;
}

/** A hash as its client hands it over. Converting one shape to the other would be charged to that client. */
export type Hash = Record<string, Bytes> | { field: unknown; value: unknown }[];

/** What the workloads ask of a connected client. Batches span all slots and answer in the order given. */
export interface Client {
  /** Any command on one key. */
  call(command: string, key: string, ...args: string[]): Promise<unknown>;
  get(key: string): Promise<unknown>;
  set(key: string, value: string): Promise<unknown>;
  rpush(key: string, item: string): Promise<unknown>;
  hgetall(key: string): Promise<Hash>;
  mget(keys: string[]): Promise<unknown[]>;
  mset(entries: Record<string, string>): Promise<unknown>;
  pipeline(steps: Step[]): Promise<unknown[]>;
  close(): unknown;
}

/** What every client but the floor can do. */
export interface FullClient extends Client {
  get(key: Bytes): Promise<unknown>;
  set(key: Bytes, value: Bytes): Promise<unknown>;
  /** Resolves to how many of the keys existed. */
  del(keys: string[]): Promise<unknown>;
  /** A transaction, on keys of one slot. */
  multi(steps: Step[]): Promise<unknown[]>;
  /** Runs `SWAP` by its hash. */
  swap(key: string, value: string): Promise<unknown>;
  /** Adds an entry of one field, and trims the stream to about `maxLength`. */
  xadd(key: string, maxLength: number, field: string, value: string): Promise<unknown>;
  /** Every member, without scores. */
  zrange(key: string): Promise<unknown[]>;
  lrange(key: string): Promise<unknown[]>;
  /** Resolves to the item alone. */
  blpop(key: string): Promise<unknown>;
  /** Watches a key, reads it, and writes it in a transaction. Resolves to the old value if that went through. */
  watchAndSwap(key: string, value: string): Promise<unknown>;
  publish(channel: string, message: string): Promise<unknown>;
  scanHash(key: string, count: number, visit: (field: string, value: string) => void): Promise<unknown>;
  /** Visits every key of the cluster, asking for `count` at a time. */
  scanKeys(count: number, visit: (key: string) => void): Promise<unknown>;
  /** Resolves once the server has confirmed. */
  subscribe(channel: string, listener: Listener): Promise<unknown>;
}

export type Listener = (message: unknown, channel: unknown) => void;

/** Longer than any run, so that nothing leaves a cache by age. */
export const CACHE_TTL_MS = 3_600_000;

export const BLOCK_SECONDS = 5;

export const SWAP = `local old = redis.call('GET', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1])
return old`;

/** Settings that each client spells in its own way. */
export interface Setup {
  /** Connect over TLS, and verify the servers against this authority. */
  readonly ca?: string;
  readonly keyPrefix?: string;
  readonly fromReplicas?: boolean;
  /** Which kind of channel `subscribe` is for. Some clients must know before they connect. */
  readonly channels?: 'broadcast' | 'sharded';
  /** Turns on a read cache that the servers invalidate. node-redis cannot bound its own in bytes, and leaves it unbounded. */
  readonly cacheBytes?: number;
  /** The client's own timeout for each call. */
  readonly timeoutMs?: number;
  /** Reads give Buffers. */
  readonly buffers?: boolean;
  /** The keys of each batch share a slot, so every client can use its own `mget`. */
  readonly oneSlot?: boolean;
  /** Lifts the limits that would have a peer refuse heavy work: GLIDE's timeout, and its 1,000 calls in flight. */
  readonly heavy?: boolean;
  /** Each `get` is given a new `AbortSignal`, or always the same one, by the clients that take one. */
  readonly signal?: 'fresh' | 'shared';
  /** The interface that slotwise is called through. With a store, the peer is its counterpart on node-redis. */
  readonly through?: 'require' | 'view' | 'eval' | 'ioredis' | 'keyv' | 'sessions';
}

/** Gives the signal for each call. */
export function signals(kind: Setup['signal']): () => AbortSignal {
  if (kind === 'fresh') return () => new AbortController().signal;
  const { signal } = new AbortController();
  return () => signal;
}

export function parseSeed(seed: string): { host: string; port: number } {
  const { hostname, port } = new URL(`redis://${seed}`);
  return { host: hostname, port: Number(port) };
}
