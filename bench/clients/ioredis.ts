import { once } from 'node:events';
import { type ChainableCommander, Cluster, type ClusterOptions } from 'ioredis';
import { batchesOn, splitByNode } from './batches';
import { type FullClient, parseSeed, type Setup, type Step, SWAP } from './client';

type WithSwap = Cluster & Pick<FullClient, 'swap'>;

export async function open(
  seeds: string[],
  { ca, keyPrefix, fromReplicas, channels }: Setup,
  options: ClusterOptions = {},
): Promise<FullClient> {
  const redis = new Cluster(seeds.map(parseSeed), {
    ...options,
    ...(ca && { redisOptions: { tls: { ca } } }),
    ...(keyPrefix && { keyPrefix }),
    ...(fromReplicas && { scaleReads: 'slave' }),
    ...(channels === 'sharded' && { shardedSubscribers: true }),
  }) as WithSwap;
  redis.defineCommand('swap', { lua: SWAP, numberOfKeys: 1 });
  // A service would listen, so an `error` event must not count as a crash.
  redis.on('error', () => {});
  await once(redis, 'ready');

  async function run(batch: ChainableCommander, steps: Step[]): Promise<unknown[]> {
    for (const { key, value } of steps) {
      if (value === undefined) batch.get(key);
      else batch.set(key, value);
    }
    const outcomes = (await batch.exec()) ?? [];
    return outcomes.map(([error, reply]) => {
      if (error) throw error;
      return reply;
    });
  }

  return {
    call: (command, key, ...args) => redis.call(command, key, ...args),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, item),
    hgetall: (key) => redis.hgetall(key),
    ...batchesOn(
      splitByNode(
        (slot) => redis.slots[slot]?.[0],
        (steps) => run(redis.pipeline(), steps),
        keyPrefix,
      ),
    ),
    multi: (steps) => run(redis.multi(), steps),
    swap: (key, value) => redis.swap(key, value),
    xadd: (key, maxLength, field, value) => redis.xadd(key, 'MAXLEN', '~', maxLength, '*', field, value),
    zrange: (key) => redis.zrange(key, 0, '-1'),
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
