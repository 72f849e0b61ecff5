import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, record, until, watchSettling } from '../support/observe';
import {
  connect,
  endsOfAMove,
  holdSlotOf,
  numbered,
  resetCounts,
  shareCluster,
  timesRun,
} from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

test('MOVED repoints the slot at once, and the rest of the map is refreshed', async () => {
  const redis = await connect(cluster);
  const [redirects, maps] = [record(redis, 'redirect'), record(redis, 'topology')];
  await redis.mset({ moved: 1, unseen: 2 });
  const { slot, source, target } = await endsOfAMove(cluster, 'moved');
  const unseen = await endsOfAMove(cluster, 'unseen');
  await cluster.moveSlots([slot], target);
  await cluster.moveSlots([unseen.slot], unseen.target);

  expect([await redis.incr('moved'), await redis.incr('moved')]).toEqual([2, 3]);
  await until(() => maps.length > 0);
  expect(await redis.get('unseen')).toBe('2');
  expect(redirects).toEqual([
    { kind: 'MOVED', command: 'INCR', slot, from: source.address, to: target.address },
  ]);
});

test('ASK sends one ASKING for each command, and leaves the map alone', async () => {
  const redis = await connect(cluster);
  await redis.mset({ '{ask}gone': 'a', '{ask}stays': 'b' });
  const { source, target } = await holdSlotOf(cluster, 'ask', ['{ask}gone']);
  const redirects = record(redis, 'redirect');
  await resetCounts(cluster);

  for (let i = 0; i < 3; i++) {
    expect([await redis.get('{ask}gone'), await redis.get('{ask}stays')]).toEqual(['a', 'b']);
  }
  expect(redirects).toMatchObject(Array(3).fill({ kind: 'ASK', from: source.address, to: target.address }));
  expect(await timesRun([target], 'asking')).toBe(3);
});

test('an atomic command waits out TRYAGAIN, and single keys of its slot are served meanwhile', async () => {
  const redis = await connect(cluster);
  await redis.mset({ '{wait}a': 1, '{wait}b': 2, '{wait}c': 3 });
  const { slot, release } = await holdSlotOf(cluster, 'wait', ['{wait}a']);
  const retries = record(redis, 'retry');
  const renamed = redis.rename('{wait}a', '{wait}b');
  const settled = watchSettling(renamed);
  await until(() => retries.length >= 3);
  expect(retries[0]).toMatchObject({ reason: 'TRYAGAIN', command: 'RENAME' });
  expect(await redis.get('{wait}c')).toBe('3');

  const error = await failureOf(redis.with({ timeoutMs: 150 }).del('{wait}a', '{wait}c'));
  expect(error.code).toBe('TIMEOUT');
  expect(error.message).toContain(`slot ${slot}`);
  expect(settled()).toBe(false);
  await release();
  expect(await renamed).toBe('OK');
  expect(await redis.mget('{wait}a', '{wait}b', '{wait}c')).toEqual([null, '1', '3']);
});

test.for(['keys', 'atomic'] as const)(
  'keeps order on a key while its slot moves to and fro by %s',
  async (method, { skip }) => {
    if (method === 'atomic' && !cluster.server.atomicMigration) skip();
    const redis = await connect(cluster);
    const redirects = record(redis, 'redirect');
    const keys = numbered(`{order-${method}}`, 3);
    const counts = keys.map(() => []);
    const timer = setInterval(() => {
      for (let i = 0; i < 30; i++) counts[i % 3].push(redis.incr(keys[i % 3]));
    }, 1);
    try {
      for (let move = 0; move < 4; move++) {
        const { slot, target } = await endsOfAMove(cluster, keys[0]);
        await cluster.moveSlots([slot], target, { method, pauseMs: 20 });
      }
    } finally {
      clearInterval(timer);
    }
    for (const replies of counts) {
      expect((await Promise.all(replies)).filter((count, i) => count !== i + 1)).toEqual([]);
    }
    expect(redirects.length).toBeGreaterThan(0);
  },
);

test('a whole-cluster command counts each shard once, just after a scale-out or a scale-in', async () => {
  const writer = await connect(cluster);
  await writer.flushall();
  await writer.set('counted', 1);
  const beforeScaleOut = await connect(cluster);
  const added = await cluster.addNode();
  await cluster.moveSlots([(await endsOfAMove(cluster, 'counted')).slot], added);
  expect.soft(await beforeScaleOut.dbsize()).toBe(1);

  const beforeScaleIn = await connect(cluster);
  await cluster.moveSlots([(await endsOfAMove(cluster, 'counted')).slot], cluster.nodes[0]);
  await cluster.removeNode(added);
  expect.soft(await beforeScaleIn.dbsize()).toBe(1);
});
