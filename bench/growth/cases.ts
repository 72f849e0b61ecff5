// What is measured. Each case checks its own result, so that a run which did less than its work fails.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import type { Cluster, ClusterOptions, Subscription } from 'slotwise';
import type { Order } from './simulation';

export interface Trial {
  readonly size: number;
  /** A client that has its map. */
  connect(options?: ClusterOptions<false, false>): Promise<Cluster>;
  order(order: Order): Promise<unknown>;
}

export interface Case {
  /** The usual size, and about ten times it. */
  readonly sizes: readonly [number, number];
  /** What the size counts on a simulated cluster. With none, the servers are real. */
  readonly simulates?: 'nodes' | 'fragments';
  /** Does what is not measured, and gives what is. */
  prepare(trial: Trial): Promise<() => Promise<unknown>>;
}

type Kind = 'subscribe' | 'psubscribe' | 'ssubscribe';
type Prepare = (redis: Cluster, size: number, trial: Trial) => ReturnType<Case['prepare']>;

const numbered = (prefix: string, count: number): string[] =>
  Array.from({ length: count }, (_, i) => `${prefix}:${i}`);
const ignore = (): void => {};

function real(usual: number, prepare: Prepare, options?: ClusterOptions<false, false>): Case {
  return {
    sizes: [usual, usual * 10],
    prepare: async (trial) => prepare(await trial.connect(options), trial.size, trial),
  };
}

async function store(redis: Cluster, size: number): Promise<string[]> {
  const keys = numbered('key', size);
  await redis.mset(new Map(keys.map((key) => [key, key])));
  return keys;
}

function counting(
  start: (redis: Cluster) => ReturnType<Cluster['pipeline']>,
  keyOf: (i: number) => string,
): Case {
  return real(20_000, async (redis, size) => {
    const keys = Array.from({ length: size }, (_, i) => keyOf(i));
    return async () => {
      const batch = start(redis);
      for (const key of keys) batch.incr(key);
      assert.equal((await batch.exec()).length, size);
    };
  });
}

const batches = {
  'mget, keys': real(20_000, async (redis, size) => {
    const keys = await store(redis, size);
    return async () => assert.equal((await redis.mget(keys)).at(-1), keys.at(-1));
  }),
  'mset, keys': real(20_000, async (redis, size) => {
    const entries = new Map(numbered('key', size).map((key) => [key, key]));
    return () => redis.mset(entries);
  }),
  'pipeline, commands': counting(
    (redis) => redis.pipeline(),
    (i) => `key:${i}`,
  ),
  'pipeline on one key, commands': counting(
    (redis) => redis.pipeline(),
    () => 'key',
  ),
  'multi, commands': counting(
    (redis) => redis.multi(),
    () => 'key',
  ),
};

const payloads = {
  'reply, elements': real(100_000, async (redis, size) => {
    for (let length = 0; length < size; ) length = await redis.rpush('list', numbered('item', 10_000));
    return async () => assert.equal((await redis.lrange('list', 0, -1)).length, size);
  }),
  'value written, bytes': real(5_000_000, async (redis, size) => {
    const value = Buffer.alloc(size, 'x').toString();
    return () => redis.set('key', value);
  }),
  'value read, bytes': real(5_000_000, async (redis, size) => {
    await redis.setrange('key', size - 1, 'x');
    return async () => assert.equal((await redis.get('key'))?.length, size);
  }),
};

function subscriptions(kind: Kind): Record<string, Case> {
  const subscribeAll = (redis: Cluster, size: number, onGap = ignore): Promise<Subscription[]> =>
    Promise.all(numbered('channel', size).map((name) => redis[kind](name, ignore, { onGap })));
  return {
    [`${kind}, calls`]: real(5000, async (redis, size) => () => subscribeAll(redis, size)),
    [`${kind}, restored after a cut`]: real(5000, async (redis, size) => {
      let onGap = ignore;
      await subscribeAll(redis, size, () => onGap());
      return async () => {
        let gaps = 0;
        const restored = new Promise<void>((resolve) => {
          onGap = () => ++gaps === size && resolve();
        });
        for (const node of await redis.nodes()) await node.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
        await restored;
      };
    }),
    [`${kind}, unsubscribed`]: real(5000, async (redis, size) => {
      const all = await subscribeAll(redis, size);
      return () => Promise.all(all.map((subscription) => subscription.unsubscribe()));
    }),
  };
}

const holdings = {
  'cache, entries filled and read': real(
    10_000,
    async (redis, size) => {
      const keys = await store(redis, size);
      return async () => {
        for (let pass = 0; pass < 2; pass++) {
          for (let i = 0; i < size; i += 100) await redis.mget(keys.slice(i, i + 100));
        }
        assert.ok(redis.stats().cache.hits > size * 0.9);
      };
    },
    { cache: true },
  ),
  'calls waiting for a reply': real(20_000, async (redis, size) => {
    const keys = numbered('key', size);
    return () => Promise.all(keys.map((key) => redis.get(key)));
  }),
  'calls waiting for a lease': real(10_000, async (redis, size) => {
    await redis.rpush('list', numbered('item', size));
    return async () => {
      const items = await Promise.all(Array.from({ length: size }, () => redis.blpop('list', 0)));
      assert.equal(new Set(items.map((item) => item?.[1])).size, size);
    };
  }),
};

function maps(simulates: 'nodes' | 'fragments', sizes: Case['sizes']): Record<string, Case> {
  const simulated = (prepare: Case['prepare']): Case => ({ sizes, simulates, prepare });
  return {
    [`${simulates}, first map`]: simulated(async ({ connect }) => connect),
    [`${simulates}, 3 refreshes`]: simulated(async ({ connect, order }) => {
      await connect({ refreshIntervalMs: 250 });
      return () => order({ awaitMaps: 3 });
    }),
    [`${simulates}, a MOVED from each`]: simulated(async ({ connect, order, size }) => {
      const redis = await connect();
      const keys = (await order('keys')) as string[];
      await order('rotate');
      return async () => {
        const refreshed = once(redis as never, 'topology');
        assert.deepEqual(await Promise.all(keys.map((key) => redis.get(key))), keys);
        assert.ok(redis.stats().moved > 0 && keys.length === size);
        await refreshed;
      };
    }),
  };
}

const NODES = [100, 1000] as const;

const onEveryNode = (run: (redis: Cluster, keys: string[]) => Promise<unknown>): Case => ({
  sizes: NODES,
  simulates: 'nodes',
  async prepare({ connect, order }) {
    const [redis, keys] = await Promise.all([connect(), order('keys')]);
    return () => run(redis, keys as string[]);
  },
});

export const cases: Record<string, Case> = {
  ...batches,
  ...payloads,
  ...subscriptions('subscribe'),
  ...subscriptions('psubscribe'),
  ...subscriptions('ssubscribe'),
  ...holdings,
  ...maps('nodes', NODES),
  'nodes, a sharded channel on each': onEveryNode((redis, keys) => redis.ssubscribe(keys, ignore)),
  'nodes, notifications from each': onEveryNode((redis) => redis.psubscribe('__keyspace@0__:*', ignore)),
  ...maps('fragments', [1638, 16_384]),
};
