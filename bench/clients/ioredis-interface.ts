import { once } from 'node:events';
import type { ChainableCommander, Cluster, ClusterOptions } from 'ioredis';
import { batchesOn, queue, splitByNode } from './batches';
import { BLOCK_SECONDS, type FullClient, type Setup, type Step, SWAP } from './client';

export function toOptions({ ca, keyPrefix, fromReplicas, channels, timeoutMs }: Setup): ClusterOptions {
  return {
    redisOptions: { ...(ca && { tls: { ca } }), ...(timeoutMs && { commandTimeout: timeoutMs }) },
    ...(keyPrefix && { keyPrefix }),
    ...(fromReplicas && { scaleReads: 'slave' }),
    ...(channels === 'sharded' && { shardedSubscribers: true }),
  };
}

/** The workloads in ioredis's interface. With `spansSlots`, batches are handed over whole. */
export async function drive(
  cluster: Cluster,
  { keyPrefix, channels, buffers, oneSlot }: Setup,
  spansSlots = false,
): Promise<FullClient> {
  const redis = cluster as Cluster & Pick<FullClient, 'swap'>;
  redis.defineCommand('swap', { lua: SWAP, numberOfKeys: 1 });
  // A service would listen, so an `error` event must not count as a crash.
  redis.on('error', () => {});
  await once(redis, 'ready');

  async function run(batch: ChainableCommander, steps: Step[]): Promise<unknown[]> {
    const outcomes = (await queue(batch, steps).exec()) ?? [];
    return outcomes.map(([error, reply]) => {
      if (error) throw error;
      return reply;
    });
  }

  const pipeline = (steps: Step[]): Promise<unknown[]> => run(redis.pipeline(), steps);

  return {
    call: (command, key, ...args) => redis.call(command, key, ...args),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, item),
    hgetall: (key) => redis.hgetall(key),
    ...(spansSlots || oneSlot
      ? {
          pipeline,
          mget: (keys) => redis.mget(keys),
          mset: (entries) => redis.mset(entries),
          del: (keys) => redis.del(keys),
        }
      : batchesOn(splitByNode((slot) => redis.slots[slot]?.[0], pipeline, keyPrefix))),
    multi: (steps) => run(redis.multi(), steps),
    swap: (key, value) => redis.swap(key, value),
    xadd: (key, maxLength, field, value) => redis.xadd(key, 'MAXLEN', '~', maxLength, '*', field, value),
    zrange: (key) => redis.zrange(key, 0, '-1'),
    lrange: (key) => redis.lrange(key, 0, -1),
    ...(buffers && {
      get: (key) => redis.getBuffer(key),
      hgetall: (key) => redis.hgetallBuffer(key),
      lrange: (key) => redis.lrangeBuffer(key, 0, -1),
    }),
    blpop: async (key) => (await redis.blpop(key, BLOCK_SECONDS))?.[1],
    async watchAndSwap(key, value) {
      const [, old] = await Promise.all([redis.watch(key), redis.get(key)]);
      return (await redis.multi().set(key, value).exec()) && old;
    },
    publish: (channel, message) => redis.publish(channel, message),
    async scanHash(key, count, visit) {
      for await (const page of redis.hscanStream(key, { count }))
        for (let i = 0; i < page.length; i += 2) visit(page[i], page[i + 1]);
    },
    // It has no scan of the cluster, so its primaries are scanned side by side.
    scanKeys: (count, visit) =>
      Promise.all(
        redis.nodes('master').map(async (node) => {
          for await (const keys of node.scanStream({ count })) for (const key of keys) visit(key);
        }),
      ),
    subscribe(channel, listener) {
      redis.on(channels === 'sharded' ? 'smessage' : 'message', (from, message) => listener(message, from));
      return channels === 'sharded' ? redis.ssubscribe(channel) : redis.subscribe(channel);
    },
    close: () => redis.disconnect(),
  };
}
