import { ClusterBatch, GlideClusterClient } from '@valkey/valkey-glide';
import { batchesOn } from './batches';
import { type Client, parseSeed, type Step } from './client';

export async function open(seeds: string[], { builtIn = false } = {}): Promise<Client> {
  const redis = await GlideClusterClient.createClient({ addresses: seeds.map(parseSeed) });

  async function pipeline(steps: Step[]): Promise<unknown[]> {
    const batch = new ClusterBatch(false);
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
    ...batchesOn(pipeline),
    ...(builtIn && { mget: (keys) => redis.mget(keys), mset: (entries) => redis.mset(entries) }),
    close: () => redis.close(),
  };
}
