import { once } from 'node:events';
import { Cluster, type ClusterOptions } from 'ioredis';
import { batchesOn, splitByNode } from './batches';
import { type Client, parseSeed, type Step } from './client';

export async function open(seeds: string[], options: ClusterOptions = {}): Promise<Client> {
  const redis = new Cluster(seeds.map(parseSeed), options);
  // A service would listen, so an `error` event must not count as a crash.
  redis.on('error', () => {});
  await once(redis, 'ready');

  async function runOnOneNode(steps: Step[]): Promise<unknown[]> {
    const pipeline = redis.pipeline();
    for (const { key, value } of steps) {
      if (value === undefined) pipeline.get(key);
      else pipeline.set(key, value);
    }
    const outcomes = (await pipeline.exec()) ?? [];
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
    ...batchesOn(splitByNode((slot) => redis.slots[slot]?.[0], runOnOneNode)),
    close: () => redis.disconnect(),
  };
}
