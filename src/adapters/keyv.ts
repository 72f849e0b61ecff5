import { EventEmitter } from 'node:events';
import { invalidArgument } from '../base/errors';
import { type Checks, checkOptions, expecting, flag, wholeNumber } from '../base/validate';
import { Cluster, type Seeds, type View } from '../index';
import { isClient, KeyFamily } from './key-family';

export interface KeyvRedisOptions {
  /** What stands between the namespace and the key. Default `'::'`. */
  keyPrefixSeparator?: string | undefined;
  /** How many keys `clear` and `iterator` take at a time. Default 1,000. */
  clearBatchSize?: number | undefined;
  /** Lets `clear` and `iterator` work without a namespace, on every string key that the client can see. */
  noNamespaceAffectsAll?: boolean | undefined;
}

export interface KeyvRedisEntry {
  key: string;
  value: string;
  ttl?: number | undefined;
}

const CHECKS: Checks<KeyvRedisOptions & { namespace?: never }> = {
  // With none, clearing the namespace "user" would clear "users" too.
  keyPrefixSeparator: expecting(
    'a string that is not empty',
    (value) => typeof value === 'string' && value !== '',
  ),
  clearBatchSize: wholeNumber,
  noNamespaceAffectsAll: flag,
  namespace: () => {
    throw invalidArgument("Keyv overwrites its store's namespace. Use new Keyv({ store, namespace }).");
  },
};

/** A store for Keyv 5. Its keys are those of `@keyv/redis`, so each reads what the other wrote. */
export class KeyvRedis extends EventEmitter {
  /** Keyv sets this. */
  namespace: string | undefined = undefined;
  /** Keyv offers `iterator()` only for a dialect that it knows. */
  readonly opts: KeyvRedisOptions & { dialect: 'redis' };
  readonly #client: View<false, boolean>;
  readonly #ownCluster: Cluster | undefined;

  /** Given seeds, it opens a client of its own, which `disconnect` closes. */
  constructor(client: View<boolean, boolean> | Seeds, options?: KeyvRedisOptions) {
    super();
    this.opts = { ...checkOptions(options, CHECKS), dialect: 'redis' };
    if (isClient(client)) this.#client = client.with({ buffers: false });
    else this.#client = this.#ownCluster = new Cluster(client);
  }

  async get<Value = string>(key: string): Promise<Value | undefined> {
    try {
      return ((await this.#client.get(this.#keyOf(key))) ?? undefined) as Value | undefined;
    } catch (error) {
      // Keyv reports other failures itself, but takes a failed get for a miss and says nothing.
      if (this.listenerCount('error') > 0) this.emit('error', error);
      throw error;
    }
  }

  async getMany<Value = string>(keys: string[]): Promise<(Value | undefined)[]> {
    const values = await this.#client.mget(keys.map((key) => this.#keyOf(key)));
    return values.map((value) => (value ?? undefined) as Value | undefined);
  }

  async set(key: string, value: string, ttl?: number): Promise<boolean> {
    await this.#client.call('SET', this.#keyOf(key), value, ...expiry(ttl));
    return true;
  }

  /** Gives `true` for each entry. */
  // biome-ignore lint/suspicious/noExplicitAny: Keyv types this as void, yet hands it to its caller as boolean[].
  async setMany(entries: KeyvRedisEntry[]): Promise<any> {
    const batch = this.#client.pipeline();
    for (const { key, value, ttl } of entries) batch.call('SET', this.#keyOf(key), value, ...expiry(ttl));
    return (await batch.exec()).map(() => true);
  }

  async has(key: string): Promise<boolean> {
    return (await this.#client.exists(this.#keyOf(key))) === 1;
  }

  async hasMany(keys: string[]): Promise<boolean[]> {
    const batch = this.#client.pipeline();
    for (const key of keys) batch.exists(this.#keyOf(key));
    return (await batch.exec()).map((count) => count === 1);
  }

  delete(key: string): Promise<boolean> {
    return this.deleteMany([key]);
  }

  /** Whether any of the keys existed. */
  async deleteMany(keys: string[]): Promise<boolean> {
    return (await this.#client.unlink(keys.map((key) => this.#keyOf(key)))) > 0;
  }

  async clear(): Promise<void> {
    await this.#family('clear()', this.namespace).clear();
  }

  async *iterator<Value = string>(
    namespace = this.namespace,
  ): AsyncGenerator<[string, Awaited<Value>], void> {
    yield* this.#family('iterator()', namespace).entries() as AsyncGenerator<[string, Awaited<Value>]>;
  }

  /** A client that was handed in stays open, since others may be using it. */
  async disconnect(): Promise<void> {
    await this.#ownCluster?.close();
  }

  #prefixOf(namespace: string | undefined): string {
    return namespace ? namespace + (this.opts.keyPrefixSeparator ?? '::') : '';
  }

  #keyOf(key: string): string {
    return this.#prefixOf(this.namespace) + key;
  }

  #family(method: string, namespace: string | undefined): KeyFamily {
    if (!namespace && !this.opts.noNamespaceAffectsAll) {
      throw invalidArgument(
        `Without a namespace, ${method} cannot tell Keyv's keys from others. Give Keyv a namespace, or set noNamespaceAffectsAll to take every string key.`,
      );
    }
    return new KeyFamily(this.#client, this.#prefixOf(namespace), this.opts.clearBatchSize);
  }
}

/** To Keyv a TTL of 0 means none, and a negative one has already passed. The server takes whole numbers above 0. */
function expiry(ttl: number | undefined): (string | number)[] {
  return ttl && ttl !== Infinity ? ['PX', Math.max(1, Math.ceil(ttl))] : [];
}
