import { expect, onTestFinished, test } from 'vitest';
import type { View } from '../../src';
import type { TestCluster, TestNode } from '../../src/testing';
import { record, until } from '../support/observe';
import {
  connect,
  holdSlotOf,
  numbered,
  open,
  resetCounts,
  shareCluster,
  timesRun,
} from '../support/real-cluster';
import { ScriptedCluster } from '../support/scripted-cluster';

let cluster: TestCluster;
shareCluster(
  (started) => {
    cluster = started;
  },
  { primaries: 2, replicas: 2, nodeTimeoutMs: 15_000, proxy: true },
);

async function replicated() {
  for (const primary of await cluster.primaries()) {
    const offset = async (node: TestNode) =>
      Number(/master_repl_offset:(\d+)/.exec(String(await node.call('INFO', 'replication')))?.[1]);
    const written = await offset(primary);
    for (const replica of await cluster.replicasOf(primary))
      await until(async () => (await offset(replica)) >= written);
  }
}

/** Writes the key, and gives the nodes that hold it. */
async function shardOf(key: string) {
  const primary = await cluster.ownerOf(key);
  await primary.call('SET', key, 'v');
  await replicated();
  return { primary, replicas: (await cluster.replicasOf(primary)) as [TestNode, TestNode] };
}

/** The nodes that run `GET` when the key is read several times. */
async function servers(redis: View, key: string, among = cluster.nodes) {
  const count = () => Promise.all(among.map((node) => timesRun([node], 'get')));
  const before = await count();
  for (let i = 0; i < 6; i++) expect(await redis.get(key)).toBe('v');
  const after = await count();
  return among.filter((_, i) => after[i] !== before[i]).map(({ address }) => address);
}

const comesToReadFrom = (nodes: TestNode[], redis: View, key: string, among?: TestNode[]) =>
  expect
    .poll(() => servers(redis, key, among), { timeout: 10_000 })
    .toEqual(nodes.map(({ address }) => address));

test("'replica' spreads reads over the replicas, and the default leaves them alone", async () => {
  const { primary, replicas } = await shardOf('spread');
  const redis = open(cluster.url);
  await comesToReadFrom(replicas, redis.with({ readFrom: 'replica' }), 'spread');
  expect(await servers(redis, 'spread')).toEqual([primary.address]);
});

test('mget and pipelines read from replicas; writes, transactions and watch stay on the primary', async () => {
  const redis = open(cluster.url, { readFrom: 'replica' });
  const keys = [...numbered('batch', 20), '{tag}a', '{tag}b'];
  await redis.mset(keys.flatMap((key) => [key, key]));
  await replicated();
  await resetCounts(cluster);
  const primaries = await cluster.primaries();
  expect(await redis.mget(keys)).toEqual(keys);
  expect(await redis.pipeline().get('batch:1').incr('count').mget(keys).exec()).toEqual(['batch:1', 1, keys]);
  expect((await timesRun(primaries, 'get')) + (await timesRun(primaries, 'mget'))).toBe(0);
  await redis.multi().get('batch:1').exec();
  await redis.watch('batch:1', (tx) => tx.get('batch:1'));
  expect(await timesRun(primaries, 'get')).toBe(2);
  expect(redis.stats().moved).toBe(0);
});

test("'nearest' follows the measured latency, to the primary too", async () => {
  const { primary, replicas } = await shardOf('near');
  onTestFinished(async () => {
    for (const node of cluster.nodes) await cluster.shapeLink(node);
  });
  for (const nearest of [replicas[1], primary]) {
    for (const node of cluster.nodes)
      await cluster.shapeLink(node, { roundTripMs: node === nearest ? 0 : 40 });
    await comesToReadFrom([nearest], open(cluster.url, { readFrom: 'nearest' }), 'near');
  }
});

test('{ zone } reads in that zone, or else from the primary', async () => {
  const { primary, replicas } = await shardOf('zoned');
  const hasZones = cluster.server.name === 'valkey';
  if (hasZones) {
    for (const [i, node] of replicas.entries())
      await node.call('CONFIG', 'SET', 'availability-zone', `zone-${i}`);
  }
  const redis = open(cluster.url);
  for (const [i, node] of replicas.entries())
    await comesToReadFrom(
      [hasZones ? node : primary],
      redis.with({ readFrom: { zone: `zone-${i}` } }),
      'zoned',
    );
  expect(await servers(redis.with({ readFrom: { zone: 'elsewhere' } }), 'zoned')).toEqual([primary.address]);
});

test('an empty reply is confirmed on the primary on Redis, and not on Valkey', async () => {
  const { primary } = await shardOf('{miss}');
  const redis = open(cluster.url, { readFrom: 'replica' });
  const confirmations = async () => {
    await resetCounts(cluster);
    expect(await redis.get('{miss}ing')).toBeNull();
    return timesRun([primary], 'get');
  };
  await expect.poll(confirmations, { timeout: 10_000 }).toBe(cluster.server.name === 'redis' ? 1 : 0);
});

test('keys that have just migrated are not reported missing', async () => {
  const redis = open(cluster.url);
  const [text, hash, list, set, stays] = ['{m}text', '{m}hash', '{m}list', '{m}set', '{m}stays'] as const;
  await redis
    .multi()
    .set(text, 'v')
    .hset(hash, 'f', 'v')
    .rpush(list, 'v')
    .sadd(set, 'v')
    .sadd(stays, 'w')
    .exec();
  const read = (view: View<boolean>) =>
    view
      .pipeline()
      .get(text)
      .mget(text)
      .exists(text)
      .ttl(text)
      .type(text)
      .strlen(text)
      .getrange(text, 0, 1)
      .hgetall(hash)
      .hmget(hash, 'f')
      .lrange(list, 0, -1)
      .smismember(set, 'v')
      .hscan(hash, 0)
      .exec();
  const views = [redis, redis.with({ buffers: true }), redis.with({ bigints: true })] as View<boolean>[];
  const expected = await Promise.all(views.map(read));
  const { release } = await holdSlotOf(cluster, text, [text, hash, list, set]);
  await replicated();
  expect(await Promise.all(views.map((view) => read(view.with({ readFrom: 'replica' }))))).toEqual(expected);

  const replica = redis.with({ readFrom: 'replica' });
  const retries = record(redis, 'retry');
  const straddling = Promise.all([replica.sunion(set, stays), replica.exists(set, stays)]);
  await Promise.race([straddling, until(() => retries.length >= 2)]);
  await release();
  const [members, count] = await straddling;
  expect([members.sort(), count]).toEqual([['v', 'w'], 2]);
});

test('a frozen replica is passed over, and used again once it thaws', async () => {
  const { primary, replicas } = await shardOf('frozen');
  const redis = open(cluster.url, { readFrom: 'replica' });
  await comesToReadFrom(replicas, redis, 'frozen');
  const thaw = async () => void (await Promise.all(replicas.map((node) => cluster.thaw(node))));
  onTestFinished(thaw);
  for (const node of replicas) await cluster.freeze(node);
  expect(await servers(redis, 'frozen', [primary])).toEqual([primary.address]);
  await thaw();
  await comesToReadFrom(replicas, redis, 'frozen');
});

test('a replica that refuses reads, having lost its primary, is passed over', async () => {
  const { primary, replicas } = await shardOf('cut off');
  const redis = open(cluster.url, { readFrom: 'replica' });
  await comesToReadFrom(replicas, redis, 'cut off');
  const retries = record(redis, 'retry');
  const setAll = async (name: string, value: string) => {
    for (const node of replicas) await node.call('CONFIG', 'SET', name, value);
  };
  await setAll('replica-serve-stale-data', 'no');
  await setAll('masteruser', 'nobody');
  await primary.call('CLIENT', 'KILL', 'TYPE', 'replica');
  onTestFinished(async () => {
    await setAll('masteruser', 'slotwise-testing');
    await until(async () => String(await primary.call('INFO', 'replication')).includes('connected_slaves:2'));
    await cluster.healthy();
  });
  await comesToReadFrom([primary], redis, 'cut off');
  expect(retries.map(({ reason }) => reason)).toContain('MASTERDOWN');
});

test('a replica that is loading is passed over, and not asked at each read', async () => {
  const scripted = await ScriptedCluster.start(2);
  const members = scripted.nodes.map(({ host, port }) => [host, port, `id-${port}`]);
  scripted.script = ({ name, node }) => {
    if (name === 'CLUSTER') return [[0, 16_383, ...members]];
    return name === 'GET' && node === scripted.nodes[1] ? new Error('LOADING the dataset') : undefined;
  };
  const redis = open(scripted.seeds, { readFrom: 'replica' });
  const retries = record(redis, 'retry');
  for (const key of numbered('key', 20)) expect(await redis.get(key)).toBe(key);
  expect(retries[0]).toEqual({ reason: 'LOADING', command: 'GET', node: scripted.seeds[1] });
  expect(retries.length).toBeLessThan(10);
});

test('after a demotion, reads meant for the primary never come from the old one', async () => {
  const { primary, replicas } = await shardOf('demoted');
  const redis = await connect(cluster);
  for (const readFrom of ['replica', 'nearest'] as const) await servers(redis.with({ readFrom }), 'demoted');
  await cluster.failover(replicas[0]);
  expect(await servers(redis, 'demoted')).toEqual([replicas[0].address]);
  await cluster.healthy();
  const fresh = open(cluster.url, { readFrom: 'replica', refreshIntervalMs: 250 });
  await comesToReadFrom([primary, replicas[1]], fresh, 'demoted');
});

test('with its replicas dead, a shard is read from the primary', async () => {
  const { primary, replicas } = await shardOf('orphan');
  const redis = open(cluster.url, { readFrom: 'replica' });
  await comesToReadFrom(replicas, redis, 'orphan');
  await Promise.all(replicas.map((node) => cluster.kill(node)));
  for (const view of [
    redis,
    redis.with({ readFrom: 'nearest' }),
    open(primary.address, { readFrom: 'replica' }),
  ])
    expect(await servers(view, 'orphan', [primary])).toEqual([primary.address]);
});
