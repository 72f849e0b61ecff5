import { Cluster } from 'slotwise';
import { CACHE_TTL_MS, type FullClient, type Setup, type Step, SWAP } from './client';

export async function open(
  seeds: string[],
  { ca, keyPrefix, fromReplicas, channels, cacheBytes }: Setup,
  options: { exactlyOnce?: boolean; cache?: false } = {},
): Promise<FullClient> {
  const redis = new Cluster(seeds, {
    ...(ca && { tls: { ca } }),
    ...(keyPrefix && { keyPrefix }),
    ...(fromReplicas && { readFrom: 'replica' }),
    ...(cacheBytes && { cache: true, cacheLimits: { maxBytes: cacheBytes, ttlMs: CACHE_TTL_MS } }),
    ...options,
  });
  await redis.ready();
  const swap = redis.defineScript(SWAP);

  function run(
    batch: ReturnType<typeof redis.pipeline | typeof redis.multi>,
    steps: Step[],
  ): Promise<unknown[]> {
    for (const { key, value } of steps) {
      if (value === undefined) batch.get(key);
      else batch.set(key, value);
    }
    return batch.exec();
  }

  return {
    call: (command, key, ...args) => redis.call(command, key, ...args),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, item),
    hgetall: (key) => redis.hgetall(key),
    mget: (keys) => redis.mget(keys),
    mset: (entries) => redis.mset(entries),
    pipeline: (steps) => run(redis.pipeline(), steps),
    multi: (steps) => run(redis.multi(), steps),
    swap: (key, value) => swap([key], [value]),
    xadd: (key, maxLength, field, value) => redis.xadd(key, 'MAXLEN', '~', maxLength, '*', field, value),
    zrange: (key) => redis.zrange(key, 0, -1),
    async scanKeys(count, visit) {
      for await (const key of redis.scanKeys({ count })) visit(key);
    },
    subscribe: (channel, listener) =>
      channels === 'sharded' ? redis.ssubscribe(channel, listener) : redis.subscribe(channel, listener),
    close: () => redis.close(),
  };
}
