import { createRequire } from 'node:module';
import * as imported from 'slotwise';
import { queue } from './batches';
import { BLOCK_SECONDS, CACHE_TTL_MS, type FullClient, type Setup, SWAP, signals } from './client';

const CONNECT_MS = 10_000;

export async function open(
  seeds: string[],
  { ca, keyPrefix, fromReplicas, channels, cacheBytes, timeoutMs, buffers, signal, through }: Setup,
  options: { exactlyOnce?: boolean; cache?: false } = {},
): Promise<FullClient> {
  const { Cluster }: typeof imported =
    through === 'require' ? createRequire(import.meta.url)('slotwise') : imported;
  const redis = new Cluster(seeds, {
    ...(ca && { tls: { ca } }),
    ...(keyPrefix && { keyPrefix }),
    ...(fromReplicas && { readFrom: 'replica' }),
    ...(cacheBytes && { cache: true, cacheLimits: { maxBytes: cacheBytes, ttlMs: CACHE_TTL_MS } }),
    ...(timeoutMs && { timeoutMs }),
    // The types are those of text, which only the scans rely on.
    ...(buffers && { buffers: true as false }),
    ...options,
  });
  // While other clients are loading, connecting can take longer than a call may.
  await (timeoutMs ? redis.with({ timeoutMs: CONNECT_MS }) : redis).ready();
  const swap = redis.defineScript(SWAP);
  const nextSignal = signals(signal);

  return {
    call: (command, key, ...args) => redis.call(command, key, ...args),
    get: (key) => redis.get(key),
    ...(signal && { get: (key) => redis.with({ signal: nextSignal() }).get(key) }),
    ...(through === 'view' && { get: (key) => redis.with({ timeoutMs: 5000 }).get(key) }),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, item),
    hgetall: (key) => redis.hgetall(key),
    mget: (keys) => redis.mget(keys),
    mset: (entries) => redis.mset(entries),
    del: (keys) => redis.del(keys),
    pipeline: (steps) => queue(redis.pipeline(), steps).exec(),
    multi: (steps) => queue(redis.multi(), steps).exec(),
    swap: (key, value) => swap([key], [value]),
    ...(through === 'eval' && { swap: (key, value) => redis.eval(SWAP, 1, key, value) }),
    xadd: (key, maxLength, field, value) => redis.xadd(key, 'MAXLEN', '~', maxLength, '*', field, value),
    zrange: (key) => redis.zrange(key, 0, -1),
    lrange: (key) => redis.lrange(key, 0, -1),
    blpop: async (key) => (await redis.blpop(key, BLOCK_SECONDS))?.[1],
    watchAndSwap: (key, value) =>
      redis.watch(key, async (tx) => {
        const old = await tx.get(key);
        await tx.multi().set(key, value).exec();
        return old;
      }),
    publish: (channel, message) => redis.publish(channel, message),
    async scanHash(key, count, visit) {
      for await (const [field, value] of redis.scanHash(key, { count })) visit(field, value);
    },
    async scanKeys(count, visit) {
      for await (const key of redis.scanKeys({ count })) visit(key);
    },
    subscribe: (channel, listener) =>
      channels === 'sharded' ? redis.ssubscribe(channel, listener) : redis.subscribe(channel, listener),
    close: () => redis.close(),
  };
}
