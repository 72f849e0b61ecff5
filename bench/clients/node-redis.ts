import { createCluster } from 'redis';
import { batchesOn, splitByNode } from './batches';
import type { Client, Step } from './client';

export async function open(seeds: string[], { builtIn = false } = {}): Promise<Client> {
  const redis = createCluster({ rootNodes: seeds.map((seed) => ({ url: `redis://${seed}` })) });
  // Without a listener a lost connection ends the process. The calls that it affects still reject.
  redis.on('error', () => {});
  await redis.connect();

  // Much faster than awaiting many single commands, but a redirect is not followed: it rejects the pipeline.
  function runOnOneNode(steps: Step[]): Promise<unknown[]> {
    const pipeline = redis.multi();
    for (const { key, value } of steps) {
      if (value === undefined) pipeline.get(key);
      else pipeline.set(key, value);
    }
    return pipeline.execAsPipeline();
  }

  return {
    call: (command, key, ...args) => redis.sendCommand(key, false, [command, key, ...args]),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rPush(key, item),
    hgetall: (key) => redis.hGetAll(key),
    ...batchesOn(splitByNode((slot) => redis.slots[slot]?.master, runOnOneNode)),
    ...(builtIn && { mget: (keys) => redis.mGet(keys), mset: (entries) => redis.mSet(entries) }),
    close: () => redis.destroy(),
  };
}
