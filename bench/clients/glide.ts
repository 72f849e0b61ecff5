import {
  ClientSideCache,
  ClusterBatch,
  ClusterScanCursor,
  GlideClusterClient,
  Script,
} from '@valkey/valkey-glide';
import { batchesOn } from './batches';
import {
  CACHE_TTL_MS,
  type FullClient,
  type Listener,
  parseSeed,
  type Setup,
  type Step,
  SWAP,
} from './client';

const SUBSCRIBE_MS = 5000;

export async function open(
  seeds: string[],
  { ca, fromReplicas, channels, cacheBytes }: Setup,
  { builtIn = false } = {},
): Promise<FullClient> {
  let onMessage: Listener | undefined;
  const redis = await GlideClusterClient.createClient({
    addresses: seeds.map(parseSeed),
    ...(ca && {
      useTLS: true,
      // 256 callers' batches over TLS queue for longer than its default of 250 ms.
      requestTimeout: 5000,
      advancedConfiguration: { tlsAdvancedConfiguration: { rootCertificates: ca } },
    }),
    ...(fromReplicas && { readFrom: 'preferReplica' }),
    ...(channels && {
      pubsubSubscriptions: {
        channelsAndPatterns: {},
        callback: ({ message, channel }) => onMessage?.(message, channel),
      },
    }),
    ...(cacheBytes && {
      clientSideCache: ClientSideCache.create(cacheBytes / 1024, CACHE_TTL_MS, { serverAssisted: true }),
    }),
  });
  const swap = new Script(SWAP);

  async function run(batch: ClusterBatch, steps: Step[]): Promise<unknown[]> {
    for (const { key, value } of steps) {
      if (value === undefined) batch.get(key);
      else batch.set(key, value);
    }
    return (await redis.exec(batch, true)) ?? [];
  }

  return {
    call: (command, key, ...args) => redis.customCommand([command, key, ...args]),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, [item]),
    hgetall: (key) => redis.hgetall(key),
    ...batchesOn((steps) => run(new ClusterBatch(false), steps)),
    ...(builtIn && { mget: (keys) => redis.mget(keys), mset: (entries) => redis.mset(entries) }),
    multi: (steps) => run(new ClusterBatch(true), steps),
    swap: (key, value) => redis.invokeScript(swap, { keys: [key], args: [value] }),
    xadd: (key, threshold, field, value) =>
      redis.xadd(key, [[field, value]], { trim: { method: 'maxlen', threshold, exact: false } }),
    zrange: (key) => redis.zrange(key, { start: 0, end: -1 }),
    async scanKeys(count, visit) {
      for (let cursor = new ClusterScanCursor(); !cursor.isFinished(); ) {
        const [next, keys] = await redis.scan(cursor, { count });
        for (const key of keys) visit(key as string);
        cursor = next;
      }
    },
    subscribe(channel, listener) {
      onMessage = listener;
      return redis[channels === 'sharded' ? 'ssubscribe' : 'subscribe']([channel], SUBSCRIBE_MS);
    },
    close: () => redis.close(),
  };
}
