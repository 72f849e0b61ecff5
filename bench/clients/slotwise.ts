import { Cluster } from 'slotwise';
import type { Client } from './client';

export async function open(seeds: string[], options: { exactlyOnce?: boolean } = {}): Promise<Client> {
  const redis = new Cluster(seeds, options);
  await redis.ready();
  return {
    call: (command, key, ...args) => redis.call(command, key, ...args),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, item),
    hgetall: (key) => redis.hgetall(key),
    mget: (keys) => redis.mget(keys),
    mset: (entries) => redis.mset(entries),
    pipeline(steps) {
      const pipeline = redis.pipeline();
      for (const { key, value } of steps) {
        if (value === undefined) pipeline.get(key);
        else pipeline.set(key, value);
      }
      return pipeline.exec();
    },
    close: () => redis.close(),
  };
}
