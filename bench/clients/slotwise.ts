import { Cluster } from 'slotwise';
import { type FullClient, type Setup, type Step, SWAP } from './client';

export async function open(
  seeds: string[],
  { ca, keyPrefix, fromReplicas }: Setup,
  options: { exactlyOnce?: boolean } = {},
): Promise<FullClient> {
  const redis = new Cluster(seeds, {
    ...options,
    ...(ca && { tls: { ca } }),
    ...(keyPrefix && { keyPrefix }),
    ...(fromReplicas && { readFrom: 'replica' }),
  });
  await redis.ready();
  const swap = redis.defineScript(SWAP);

  function run(
    batch: ReturnType<typeof redis.pipeline | typeof redis.multi>,
    steps: Step[],
  ): Promise<unknown[]> {
    for (const { key, value } of steps) {
      if (value === undefined) batch.get(key);
      else batch.set(key, value);
    }
    return batch.exec();
  }

  return {
    call: (command, key, ...args) => redis.call(command, key, ...args),
    get: (key) => redis.get(key),
    set: (key, value) => redis.set(key, value),
    rpush: (key, item) => redis.rpush(key, item),
    hgetall: (key) => redis.hgetall(key),
    mget: (keys) => redis.mget(keys),
    mset: (entries) => redis.mset(entries),
    pipeline: (steps) => run(redis.pipeline(), steps),
    multi: (steps) => run(redis.multi(), steps),
    swap: (key, value) => swap([key], [value]),
    xadd: (key, maxLength, field, value) => redis.xadd(key, 'MAXLEN', '~', maxLength, '*', field, value),
    zrange: (key) => redis.zrange(key, 0, -1),
    async scanKeys(count, visit) {
      for await (const key of redis.scanKeys({ count })) visit(key);
    },
    close: () => redis.close(),
  };
}
