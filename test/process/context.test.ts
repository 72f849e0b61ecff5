import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, onTestFinished, test } from 'vitest';
import { Cluster as Adapter } from '../../src/adapters/ioredis';
import { ContextEmitter } from '../../src/base/context-emitter';
import type { TestCluster } from '../../src/testing';
import { until } from '../support/observe';
import { connect, open, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1 });

const tenant = new AsyncLocalStorage<string>();
const TENANTS = ['ada', 'bob', undefined];

/** Has each tenant, and then a caller with no store, set up callbacks. Each notes whose it is, and the store that it saw. */
async function asEach(setUp: (note: (what: string) => () => void) => unknown) {
  const seen = new Set<string>();
  for (const name of TENANTS)
    await tenant.run(name, () =>
      setUp((what) => () => void seen.add(`${what} of ${name} in ${tenant.getStore()}`)),
    );
  return async (...whats: string[]) => {
    const own = whats.flatMap((what) => TENANTS.map((name) => `${what} of ${name} in ${name}`));
    await until(() => seen.size >= own.length);
    expect([...seen].sort()).toEqual(own.sort());
  };
}

test("a listener and its onGap run in their subscriber's context", async () => {
  const redis = await connect(cluster);
  const expectOwn = await asEach(async (note) => {
    await redis.subscribe('news', note('message'), { onGap: note('gap') });
    await redis.psubscribe('n*', note('match'));
  });
  await redis.publish('news', 'hello');
  await expectOwn('message', 'match');
  await cluster.nodes[0].call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await expectOwn('message', 'match', 'gap');
});

test("the client's events run each listener in the context that added it", async () => {
  const redis = tenant.run('maker', () => open(cluster.url));
  const listening = TENANTS.map((name) =>
    tenant.run(
      name,
      () => new Promise((resolve) => redis.once('topology', () => resolve(tenant.getStore()))),
    ),
  );
  await tenant.run('caller', () => redis.get('k'));
  expect(await Promise.all(listening)).toEqual(TENANTS);
});

test("the adapter's listeners and callbacks run in their own context", async () => {
  const redis = tenant.run('maker', () => new Adapter(cluster.seeds));
  onTestFinished(() => redis.disconnect());
  const expectOwn = await asEach(async (note) => {
    redis.on('message', note('message')).once('messageBuffer', note('buffer'));
    await redis.subscribe('chat', note('subscribed'));
    await redis.get('k', note('get'));
    await redis.pipeline().get('k', note('step')).exec(note('exec'));
  });
  await redis.publish('chat', 'hello');
  await expectOwn('message', 'buffer', 'subscribed', 'get', 'step', 'exec');
});

test('listeners that keep their context are ordered, listed and removed as usual', () => {
  const emitter = new ContextEmitter();
  const calls: string[] = [];
  const [a, b, c, d] = [...'abcd'].map(
    (name) =>
      function (this: unknown, argument: string) {
        if (this === emitter) calls.push(name + argument);
      },
  );
  emitter.on('e', a).once('e', b).prependOnceListener('e', c).prependListener('e', d);
  expect(emitter.listeners('e')).toEqual([d, c, a, b]);
  emitter.off('e', b).emit('e', '1');
  emitter.removeListener('e', d).emit('e', '2');
  expect(calls).toEqual(['d1', 'c1', 'a1', 'a2']);
  expect(emitter.off('e', a).listenerCount('e')).toBe(0);
});
