import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { Cluster } from '../../src';
import { Cluster as Adapter } from '../../src/adapters/ioredis';
import type { TestCluster } from '../../src/testing';
import { numbered, open, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 2, replicas: 1 });

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');
const storage = new AsyncLocalStorage();
const keys = numbered('key', 10);

/** Runs `use` in a context of its own, and resolves once nothing holds on to that. */
async function expectForgotten(use: () => Promise<unknown>) {
  const store = await new Promise<WeakRef<object>>((resolve, reject) => {
    const tenant = { name: 'tenant' };
    const held = new WeakRef(tenant);
    storage.run(tenant, () => void use().then(() => resolve(held), reject));
  });
  const isCollected = async () => {
    gc();
    await sleep(1);
    gc();
    return store.deref() === undefined;
  };
  await expect.poll(isCollected, { timeout: 5000 }).toBe(true);
}

test.for([
  ['plain calls', (redis) => redis.mget(keys)],
  ['a call with its own timeout', (redis) => redis.with({ timeoutMs: 60_000 }).get('key')],
  ['a blocking call', (redis) => redis.blpop('empty', 0.01)],
  ['watch', (redis) => redis.watch('key', (tx) => tx.multi().set('key', 1).exec())],
  ['cached reads', (redis) => redis.with({ cache: true }).mget(keys)],
  ['reads from replicas', (redis) => redis.with({ readFrom: 'replica' }).mget(keys)],
  ['exactlyOnce', (redis) => redis.with({ exactlyOnce: true }).incr('count')],
  [
    'the first exactlyOnce write on an open connection, or one that is aborted unsent',
    async (redis) => {
      const abort = new AbortController();
      await redis.get('count');
      await redis.with({ exactlyOnce: true }).incr('count');
      const aborted = redis.with({ exactlyOnce: true, signal: abort.signal }).incr('count');
      abort.abort();
      await aborted.catch(() => {});
    },
  ],
  ['a whole-cluster call', (redis) => redis.dbsize()],
  ['a command that is looked up', (redis) => redis.call('NO.SUCH', 'key').catch(() => {})],
])("a caller's context is not kept alive by %s", async ([, use]) => {
  const redis = open(cluster.url);
  await expectForgotten(() => use(redis));
});

test("a subscriber's context goes with its subscription, though others stay on its connection", async () => {
  const redis = open(cluster.url);
  const joined = redis.ready().then(() => sleep(200));
  const second = joined.then(() => redis.subscribe('news', () => {}));
  await expectForgotten(async () => {
    const first = await redis.subscribe('news', () => {});
    await second;
    await first.unsubscribe();
  });
});

test('the context that made a client is not kept alive, nor shown to its credentials function', async () => {
  await Promise.all(
    cluster.nodes.map((node) => node.call('ACL', 'SETUSER', 'app', 'on', '>pw', '~*', '+@all')),
  );
  const seen = new Set();
  const credentials = () => {
    seen.add(storage.getStore());
    return { username: 'app', password: 'pw' };
  };
  let redis: Cluster;
  let adapter: Adapter;
  onTestFinished(() => Promise.all([redis.close(), adapter.quit()]));
  await expectForgotten(async () => {
    redis = new Cluster(cluster.url, { credentials });
    adapter = new Adapter(cluster.seeds, { lazyConnect: true });
    await Promise.all([redis.mget(keys), redis.blpop('empty', 0.01), adapter.mget(keys)]);
  });
  expect([...seen]).toEqual([undefined]);
});
