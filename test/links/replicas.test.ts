import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { until } from '../support/observe';
import { connect, resetCounts, shareCluster, timesRun } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), {
  primaries: 1,
  replicas: 1,
  proxy: true,
  nodeTimeoutMs: 15_000,
});

async function readingFromReplica() {
  const [primary, replica] = cluster.nodes;
  const redis = await connect(cluster, { readFrom: 'replica' });
  await redis.pipeline().set('quick', 'value').del('list').rpush('list', 'item').wait(1, 0).exec();
  await resetCounts(cluster);
  await until(async () => (await redis.get('quick')) && timesRun([replica], 'get'));
  return { redis, primary, replica };
}

// To a client, a freeze of two seconds is a read that takes that long.
test('a read that may be what keeps a replica busy stays there, and quick ones go to the primary', async () => {
  const { redis, primary, replica } = await readingFromReplica();
  await cluster.freeze(replica);
  onTestFinished(() => cluster.thaw(replica));
  const slow = redis.lrange('list', 0, -1);
  expect(await redis.get('quick')).toBe('value');
  await new Promise((resolve) => setTimeout(resolve, 1500));
  await cluster.thaw(replica);
  expect(await slow).toEqual(['item']);
  expect([await timesRun([replica], 'lrange'), await timesRun([primary], 'lrange')]).toEqual([1, 0]);
  // The late reply to the quick read is nobody else's.
  await until(async () => (await redis.llen('list')) === 1 && timesRun([replica], 'llen'));
});

test('nor is one repeated there because its result is empty', async () => {
  const { redis, primary } = await readingFromReplica();
  expect([await redis.lrange('list', 5, 9), await redis.lrange('none', 0, -1)]).toEqual([[], []]);
  expect(await timesRun([primary], 'lrange')).toBe(cluster.server.name === 'valkey' ? 0 : 1);
});

test('it goes to the primary if only its socket is dead, or once half its time has passed', async () => {
  const { redis, primary, replica } = await readingFromReplica();
  await cluster.silenceConnections(replica);
  expect(await redis.with({ timeoutMs: 4000 }).lrange('list', 0, -1)).toEqual(['item']);
  await until(async () => (await redis.llen('list')) && timesRun([replica], 'llen'));
  const partition = await cluster.partition(replica, { from: 'clients' });
  onTestFinished(partition.heal);
  expect(await redis.lrange('list', 0, -1)).toEqual(['item']);
  expect(await timesRun([primary], 'lrange')).toBe(2);
});
