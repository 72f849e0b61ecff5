import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, record, until } from '../support/observe';
import { connect, infoCount, open, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { proxy: true, password: 'secret' });

const shapeAll = (shape) => Promise.all(cluster.nodes.map((node) => cluster.shapeLink(node, shape)));
afterEach(() => shapeAll({}));

async function dials(): Promise<number> {
  const counts = await Promise.all(
    cluster.nodes.map((node) => infoCount(node, 'total_connections_received:')),
  );
  return counts.reduce((sum, count) => sum + count);
}

test.each([450, 1000])(
  'at a round trip of %i ms, calls, messages and the cache work',
  async (roundTripMs) => {
    await shapeAll({ roundTripMs });
    const before = await dials();
    const redis = open(cluster.url, { timeoutMs: 20_000, failFast: true });
    const [downs, heard, gaps] = [record(redis, 'nodeDown'), [], []];
    const cached = redis.with({ cache: true });
    const hit = async () => {
      await redis.set('far', 'away');
      while (redis.stats().cache.hits === 0) await cached.get('far');
    };
    const hear = async () => {
      await redis.subscribe('news', (message) => heard.push(message), { onGap: (lost) => gaps.push(lost) });
      await cluster.nodes[0].call('PUBLISH', 'news', 'hello');
      await until(() => heard.length > 0);
    };
    await Promise.all([hit(), hear(), redis.mset({ a: 1, b: 2, c: 3 })]);
    expect({ heard, gaps, downs }).toEqual({ heard: ['hello'], gaps: [], downs: [] });
    expect((await dials()) - before).toBeLessThan(15);
  },
);

test('whole-cluster commands answer over a far link, long before their deadline', async () => {
  const redis = await connect(cluster, { password: 'secret', timeoutMs: 600_000 });
  await redis.flushall();
  await shapeAll({ roundTripMs: 400 });
  expect(await redis.pipeline().set('only', 1).dbsize().exec()).toEqual(['OK', 1]);
});

test('a link that becomes far costs a subscriber no gap', async () => {
  const redis = await connect(cluster, { password: 'secret' });
  const [heard, gaps] = [[], []];
  await redis.subscribe('steady', (message) => heard.push(message), { onGap: (lost) => gaps.push(lost) });
  await shapeAll({ roundTripMs: 700 });
  for (let i = 0; i < 10; i++) await sleep(300, await cluster.nodes[0].call('PUBLISH', 'steady', i));
  await until(() => heard.length === 10);
  expect(gaps).toEqual([]);
});

test('an aborted pop on a far node is proven not to have taken an item', async () => {
  const redis = await connect(cluster, { password: 'secret' });
  const node = await cluster.ownerOf('jobs');
  await shapeAll({ roundTripMs: 1100 });
  await redis.get('jobs');
  const controller = new AbortController();
  const pop = failureOf(redis.with({ signal: controller.signal }).blpop('jobs', 0));
  await until(async () => (await infoCount(node, 'blocked_clients:')) === 1);
  controller.abort();
  expect(await pop).toMatchObject({ code: 'ABORTED', outcome: 'not-applied' });
});
