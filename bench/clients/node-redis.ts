import { type CommandParser, createCluster, defineScript } from 'redis';
import { batchesOn, splitByNode } from './batches';
import { CACHE_TTL_MS, type FullClient, type Setup, type Step, SWAP } from './client';

const swap = defineScript({
  SCRIPT: SWAP,
  NUMBER_OF_KEYS: 1,
  parseCommand(parser: CommandParser, key: string, value: string) {
    parser.pushKey(key);
    parser.push(value);
  },
  transformReply: (reply: unknown) => reply,
});

export async function open(
  seeds: string[],
  { ca, keyPrefix, fromReplicas, channels, cacheBytes }: Setup,
  { builtIn = false } = {},
): Promise<FullClient> {
  const redis = createCluster({
    rootNodes: seeds.map((seed) => ({ url: `${ca ? 'rediss' : 'redis'}://${seed}` })),
    scripts: { swap },
    ...(ca && { defaults: { socket: { tls: true, ca } } }),
    ...(keyPrefix && { keyPrefix }),
    ...(fromReplicas && { useReplicas: true }),
    ...(cacheBytes && { clientSideCache: { ttl: CACHE_TTL_MS } }),
  });
  // Without a listener a lost connection ends the process. The calls that it affects still reject.
  redis.on('error', () => {});
  await redis.connect();

  function queue(steps: Step[]): ReturnType<typeof redis.multi> {
    const batch = redis.multi();
    for (const { key, value } of steps) {
      if (value === undefined) batch.get(key);
      else batch.set(key, value);
    }
    return batch;
  }

  // Much faster than awaiting many single commands, but a redirect is not followed: it rejects the pipeline.
  const runOnOneNode = (steps: Step[]): Promise<unknown[]> => queue(steps).execAsPipeline();

  return {
    call: (command, key, ...args) => redis.sendCommand(key, false, [command, key, ...args]),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rPush(key, item),
    hgetall: (key) => redis.hGetAll(key),
    ...batchesOn(splitByNode((slot) => redis.slots[slot]?.master, runOnOneNode, keyPrefix)),
    ...(builtIn && { mget: (keys) => redis.mGet(keys), mset: (entries) => redis.mSet(entries) }),
    multi: (steps) => queue(steps).exec(),
    swap: (key, value) => redis.swap(key, value),
    xadd: (key, threshold, field, value) =>
      redis.xAdd(
        key,
        '*',
        { [field]: value },
        { TRIM: { strategy: 'MAXLEN', strategyModifier: '~', threshold } },
      ),
    zrange: (key) => redis.zRange(key, 0, -1),
    async scanKeys(count, visit) {
      for await (const keys of redis.scanIterator({ COUNT: count })) for (const key of keys) visit(key);
    },
    subscribe: (channel, listener) =>
      channels === 'sharded' ? redis.sSubscribe(channel, listener) : redis.subscribe(channel, listener),
    close: () => redis.destroy(),
  };
}
