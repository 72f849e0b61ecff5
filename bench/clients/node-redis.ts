import { setMaxListeners } from 'node:events';
import { type CommandParser, createCluster, defineScript, RESP_TYPES } from 'redis';
import { batchesOn, queue, splitByNode } from './batches';
import { BLOCK_SECONDS, CACHE_TTL_MS, type FullClient, type Setup, type Step, SWAP, signals } from './client';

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
  { ca, keyPrefix, fromReplicas, channels, cacheBytes, timeoutMs, buffers, oneSlot, signal }: Setup,
  { builtIn = false } = {},
): Promise<FullClient> {
  const redis = createCluster({
    rootNodes: seeds.map((seed) => ({ url: `${ca ? 'rediss' : 'redis'}://${seed}` })),
    scripts: { swap },
    ...(ca && { defaults: { socket: { tls: true, ca } } }),
    ...(keyPrefix && { keyPrefix }),
    ...(fromReplicas && { useReplicas: true }),
    ...(cacheBytes && { clientSideCache: { ttl: CACHE_TTL_MS } }),
    ...(timeoutMs && { commandOptions: { timeout: timeoutMs } }),
  });
  // Without a listener a lost connection ends the process. The calls that it affects still reject.
  redis.on('error', () => {});
  await redis.connect();

  const binary = redis.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
  const nextSignal = signals(signal);
  // It adds a listener for each call in flight.
  if (signal === 'shared') setMaxListeners(0, nextSignal());

  // Much faster than awaiting many single commands, but a redirect is not followed: it rejects the pipeline.
  const runOnOneNode = (steps: Step[]): Promise<unknown[]> => queue(redis.multi(), steps).execAsPipeline();

  return {
    call: (command, key, ...args) => redis.sendCommand(key, false, [command, key, ...args]),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rPush(key, item),
    hgetall: (key) => redis.hGetAll(key),
    ...batchesOn(splitByNode((slot) => redis.slots[slot]?.master, runOnOneNode, keyPrefix)),
    ...((builtIn || oneSlot) && {
      mget: (keys) => redis.mGet(keys),
      mset: (entries) => redis.mSet(entries),
      del: (keys) => redis.del(keys),
    }),
    multi: (steps) => queue(redis.multi(), steps).exec(),
    swap: (key, value) => redis.swap(key, value),
    xadd: (key, threshold, field, value) =>
      redis.xAdd(
        key,
        '*',
        { [field]: value },
        { TRIM: { strategy: 'MAXLEN', strategyModifier: '~', threshold } },
      ),
    zrange: (key) => redis.zRange(key, 0, -1),
    lrange: (key) => redis.lRange(key, 0, -1),
    ...(buffers && {
      get: (key) => binary.get(key),
      hgetall: (key) => binary.hGetAll(key),
      lrange: (key) => binary.lRange(key, 0, -1),
    }),
    ...(signal && { get: (key) => redis.withCommandOptions({ abortSignal: nextSignal() }).get(key) }),
    blpop: async (key) => (await redis.blPop(key, BLOCK_SECONDS))?.element,
    async watchAndSwap(key, value) {
      const node = await redis.getNodeClientForKey(key);
      const [, old] = await Promise.all([node.watch(key), node.get(key)]);
      await node.multi().set(key, value).exec();
      return old;
    },
    publish: (channel, message) => redis.publish(channel, message),
    async scanHash(key, COUNT, visit) {
      let cursor = '0';
      do {
        const page = await redis.hScan(key, cursor, { COUNT });
        for (const { field, value } of page.entries) visit(field, value);
        cursor = page.cursor;
      } while (cursor !== '0');
    },
    async scanKeys(count, visit) {
      for await (const keys of redis.scanIterator({ COUNT: count })) for (const key of keys) visit(key);
    },
    subscribe: (channel, listener) =>
      channels === 'sharded' ? redis.sSubscribe(channel, listener) : redis.subscribe(channel, listener),
    close: () => redis.destroy(),
  };
}
