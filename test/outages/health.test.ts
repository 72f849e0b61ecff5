import { expect, test } from 'vitest';
import { failureOf } from '../support/observe';
import { connect, open, ownCluster } from '../support/real-cluster';

const PARTIAL = { config: { 'cluster-require-full-coverage': 'no' } };
const sick = ({ shards }) => shards.filter(({ healthy }) => !healthy).map(({ node }) => node);

test('reports each shard, names one that is frozen or dead, and follows its failover', async () => {
  const cluster = await ownCluster({ ...PARTIAL, replicas: 1, nodeTimeoutMs: 3000 });
  const redis = open(cluster.seeds, { keyPrefix: '{app}:' });
  const primaries = await redis.nodes('primary');
  expect(await redis.health({ timeoutMs: 10_000 })).toEqual({
    healthy: true,
    uncoveredSlots: 0,
    shards: primaries.map(({ host, port, slots }) => ({
      node: `${host}:${port}`,
      slots,
      healthy: true,
      latencyMs: expect.any(Number),
      error: undefined,
    })),
  });

  const node = await cluster.ownerOf('a');
  const [replica] = await cluster.replicasOf(node);
  for (const fail of [() => cluster.freeze(node), () => cluster.kill(node)]) {
    await fail();
    const report = await redis.health({ timeoutMs: 700 });
    expect([report.healthy, sick(report)]).toEqual([false, [node.address]]);
    expect(report.shards.find(({ error }) => error).error).toMatchObject({ node: node.address });
  }
  await cluster.healthy();
  const report = await redis.health({ timeoutMs: 10_000 });
  expect([report.healthy, report.shards.map(({ node }) => node)]).toEqual([
    true,
    expect.arrayContaining([replica.address]),
  ]);
});

test("does not blame a migration's source for its dead target", async () => {
  const cluster = await ownCluster({ ...PARTIAL, nodeTimeoutMs: 15_000 });
  const redis = await connect(cluster);
  const target = await cluster.ownerOf(16_383);
  await cluster.holdSlot(0, target);
  await cluster.kill(target);
  expect(sick(await redis.health())).toEqual([target.address]);
});

test('counts slots that have just lost their owner, and sees that the cluster is then down', async () => {
  const cluster = await ownCluster({ primaries: 1 });
  const redis = await connect(cluster);
  await cluster.nodes[0].call('CLUSTER', 'DELSLOTS', 100, 200);
  const { healthy, uncoveredSlots, shards } = await redis.health();
  expect([healthy, uncoveredSlots, shards[0].error.message]).toEqual([
    false,
    2,
    expect.stringContaining('CLUSTERDOWN'),
  ]);
});

test('works for a user who may read only some keys', async () => {
  const cluster = await ownCluster({ primaries: 1 });
  await cluster.nodes[0].call('ACL', 'SETUSER', 'app', 'on', '>secret', '~app:*', '+@all');
  const redis = open(cluster.seeds, { username: 'app', password: 'secret' });
  expect((await redis.health({ timeoutMs: 10_000 })).healthy).toBe(true);
});

test('does not reject with no map, or after close', async () => {
  const cluster = await ownCluster({ primaries: 1 });
  const closed = await connect(cluster);
  await closed.close();
  expect((await closed.health()).shards).toMatchObject([{ healthy: false, error: { code: 'CLOSED' } }]);
  await cluster.kill(cluster.nodes[0]);
  const redis = open(cluster.seeds);
  expect(await redis.health({ timeoutMs: 100 })).toEqual({
    healthy: false,
    shards: [],
    uncoveredSlots: 16_384,
  });
  expect((await failureOf(redis.health({ timeoutMs: -1 }))).code).toBe('INVALID_ARGUMENT');
});
