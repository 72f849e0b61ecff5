import {
  ClientSideCache,
  ClusterBatch,
  ClusterScanCursor,
  Decoder,
  GlideClusterClient,
  Logger,
  Script,
} from '@valkey/valkey-glide';
import { batchesOn, queue } from './batches';
import {
  BLOCK_SECONDS,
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
  { ca, fromReplicas, channels, cacheBytes, timeoutMs, buffers, oneSlot, heavy }: Setup,
  { builtIn = false } = {},
): Promise<FullClient> {
  // It would print a line for every redirect.
  if (heavy) Logger.init('error');
  let onMessage: Listener | undefined;
  const redis = await GlideClusterClient.createClient({
    addresses: seeds.map(parseSeed),
    ...(ca && {
      useTLS: true,
      // 256 callers' batches over TLS queue for longer than its default of 250 ms.
      requestTimeout: 5000,
      advancedConfiguration: { tlsAdvancedConfiguration: { rootCertificates: ca } },
    }),
    ...(heavy && { requestTimeout: 30_000, inflightRequestsLimit: 20_000 }),
    ...(timeoutMs && { requestTimeout: timeoutMs }),
    ...(buffers && { defaultDecoder: Decoder.Bytes }),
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
    return (await redis.exec(queue(batch, steps), true)) ?? [];
  }

  return {
    call: (command, key, ...args) => redis.customCommand([command, key, ...args]),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, [item]),
    hgetall: (key) => redis.hgetall(key),
    ...batchesOn((steps) => run(new ClusterBatch(false), steps)),
    ...((builtIn || oneSlot) && {
      mget: (keys) => redis.mget(keys),
      mset: (entries) => redis.mset(entries),
      del: (keys) => redis.del(keys),
    }),
    multi: (steps) => run(new ClusterBatch(true), steps),
    swap: (key, value) => redis.invokeScript(swap, { keys: [key], args: [value] }),
    xadd: (key, threshold, field, value) =>
      redis.xadd(key, [[field, value]], { trim: { method: 'maxlen', threshold, exact: false } }),
    zrange: (key) => redis.zrange(key, { start: 0, end: -1 }),
    lrange: (key) => redis.lrange(key, 0, -1),
    blpop: async (key) => (await redis.blpop([key], BLOCK_SECONDS))?.[1],
    async watchAndSwap(key, value) {
      // Each call is a task of its own in GLIDE's core, so the read must wait for the watch.
      await redis.watch([key]);
      const old = await redis.get(key);
      return (await redis.exec(new ClusterBatch(true).set(key, value), true)) && old;
    },
    publish: (channel, message) => redis.publish(message, channel),
    async scanHash(key, count, visit) {
      let cursor = '0';
      do {
        const [next, page] = (await redis.hscan(key, cursor, { count })) as [string, string[]];
        for (let i = 0; i < page.length; i += 2) visit(page[i] as string, page[i + 1] as string);
        cursor = next;
      } while (cursor !== '0');
    },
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
