import { expect, test } from 'vitest';
import type { ClusterOptions } from '../../src';
import type { TestCluster, TestNode } from '../../src/testing';
import { hasShardedChannels, inbox } from '../pubsub/listening';
import { record, until } from '../support/observe';
import { connect, connectionsNamed, infoCount, open, ownCluster } from '../support/real-cluster';
import { promotionOf, timeUntil } from './partition';

const PROMISED_MS = 2000;
const LEAST_RIGHTS = ['-cluster', '+cluster|slots', '-role'];

async function shardOf(cluster: TestCluster) {
  const primary = await cluster.ownerOf('k');
  const [replica] = (await cluster.replicasOf(primary)) as [TestNode];
  return { primary, replica };
}

/** Clients that each do one thing, and know only `primary`. Each gives a check that it has reached `successor`. */
async function clientsOf(
  cluster: TestCluster,
  primary: TestNode,
  successor: TestNode,
  options: ClusterOptions,
) {
  const changes = [];
  const client = (name: string) => {
    const redis = open(primary.address, { ...options, name });
    changes.push(record(redis, 'topology'));
    return redis;
  };
  const checks: Record<string, () => unknown> = {};
  for (const method of ['subscribe', 'psubscribe', ...(hasShardedChannels(cluster) ? ['ssubscribe'] : [])]) {
    const [heard, gaps] = [inbox(), []];
    await client(method)[method]('k', heard, { onGap: (names) => gaps.push(names) });
    checks[method] = async () => {
      await successor.call(method === 'ssubscribe' ? 'SPUBLISH' : 'PUBLISH', 'k', 'news');
      return heard.messages.length > 0 && gaps.length > 0;
    };
  }
  await primary.call('SET', 'k', 'old');
  const cached = client('cache');
  const read = () => cached.with({ cache: true }).get('k');
  await until(async () => (await read()) === 'old' && cached.stats().cache.hits > 0);
  checks.cache = async () => (await successor.call('SET', 'k', 'new')) && (await read()) === 'new';
  return { client, checks, changes };
}

async function expectPrompt(checks: Record<string, () => unknown>) {
  const times = await Promise.all(
    Object.values(checks).map((check) => timeUntil(check).catch(() => Infinity)),
  );
  expect(Object.keys(checks).filter((_, i) => times[i] > PROMISED_MS)).toEqual([]);
}

test('a failover is followed though the vote on it is slow, and the old primary keeps repeating its map', async () => {
  const config = { 'cluster-require-full-coverage': 'no' };
  const cluster = await ownCluster({ nodeTimeoutMs: 1000, config, proxy: true });
  const [primary, slow] = [await cluster.ownerOf('k'), await cluster.ownerOf('b')];
  const replica = await cluster.addNode({ replicaOf: primary });
  await cluster.healthy();
  const redis = await connect(cluster);
  await cluster.partition(primary, { from: 'peers' });
  await promotionOf(replica);
  await until(async () => String(await primary.call('CLUSTER', 'INFO')).includes('cluster_state:fail'));
  await cluster.partition(slow, { from: 'clients' });
  await cluster.partition(replica, { from: 'clients' });
  redis.incr('k').catch(() => {});
  await until(async () => (await redis.nodes('primary')).some(({ id }) => id === replica.id));
});

test.for([
  { coverage: 'yes', primaries: 3, rights: [] },
  { coverage: 'no', primaries: 3, rights: LEAST_RIGHTS },
  { coverage: 'no', primaries: 5, rights: [] },
])('every kind of client leaves a primary that is cut off and replaced: %o', async (setup) => {
  const { coverage, primaries, rights } = setup;
  const config = { 'cluster-require-full-coverage': coverage };
  const cluster = await ownCluster({ primaries, nodeTimeoutMs: 1000, config, proxy: true });
  const primary = await cluster.ownerOf('k');
  const replica = await cluster.addNode({ replicaOf: primary });
  await cluster.healthy();
  for (const node of cluster.nodes)
    await node.call('ACL', 'SETUSER', 'app', 'on', '>pw', '~*', '&*', '+@all', ...rights);
  const { client, checks, changes } = await clientsOf(cluster, primary, replica, {
    username: 'app',
    password: 'pw',
  });
  const [writer, worker] = [client('writer'), client('worker')];
  // Of five, two are cut off together, and the writer is connected to both.
  const fellows = primaries > 3 ? [await cluster.ownerOf('b')] : [];
  await writer.mget('k', ...fellows.map(() => 'b'));
  const job = worker.blpop('{k}jobs', 0);
  job.catch(() => {});
  await until(async () => String(await connectionsNamed([primary], 'worker')).includes('cmd=blpop'));

  await cluster.partition([primary, ...fellows], { from: 'peers' });
  await promotionOf(replica);
  await until(async () => String(await primary.call('CLUSTER', 'INFO')).includes('cluster_state:fail'));
  await replica.call('RPUSH', '{k}jobs', 'job');
  await expectPrompt({ ...checks, writer: () => writer.incr('{k}count'), worker: () => job });
  expect(await replica.call('GET', '{k}count')).toBe('1');
  for (const maps of changes)
    expect(maps.map(({ primaries }) => primaries.includes(primary.address)).join()).not.toContain(
      'false,true',
    );
});

test.for([1, 3])(
  'a takeover is followed, and the old primary is not believed, with %i shards',
  async (primaries) => {
    const cluster = await ownCluster({ primaries, replicas: 1, nodeTimeoutMs: 3000, proxy: true });
    const { primary, replica } = await shardOf(cluster);
    for (const node of cluster.nodes) await node.call('CONFIG', 'SET', 'cluster-node-timeout', 60_000);
    const { client, checks, changes } = await clientsOf(cluster, primary, replica, {
      refreshIntervalMs: 250,
    });
    const worker = client('worker');
    const job = worker.blpop('{k}jobs', 0);
    job.catch(() => {});
    await until(async () => String(await connectionsNamed([primary], 'worker')).includes('cmd=blpop'));

    await cluster.partition(primary, { from: 'peers' });
    await replica.call('CLUSTER', 'FAILOVER', 'TAKEOVER');
    await replica.call('RPUSH', '{k}jobs', 'job');
    let popped: unknown;
    job.then(
      (item) => (popped = item),
      () => {},
    );
    await expectPrompt({ ...checks, worker: () => popped });

    // With its other connections gone, a client turns to its seed again.
    const dials = () => infoCount(primary, 'total_connections_received:');
    const before = await dials();
    await until(async () => {
      for (const node of cluster.nodes)
        if (node !== primary) await node.call('CLIENT', 'KILL', 'USER', 'default');
      await expectPrompt(checks);
      return (await dials()) > before;
    });
    for (const maps of changes)
      expect(maps.map(({ primaries }) => primaries.includes(primary.address)).join()).not.toContain(
        'false,true',
      );
  },
);

test('a subscriber leaves a primary that is cut off and has no replica', async () => {
  const cluster = await ownCluster({
    nodeTimeoutMs: 1000,
    config: { 'cluster-require-full-coverage': 'no' },
    proxy: true,
  });
  const [home, other] = cluster.nodes;
  const [heard, gaps] = [inbox(), []];
  await open(home.address).subscribe('news', heard, { onGap: (names) => gaps.push(names) });
  await cluster.partition(home, { from: 'peers' });
  await until(() => gaps.length > 0);
  await other.call('PUBLISH', 'news', 'heard');
  await heard.holds(1);
});

test('an idle client asks a second node for the map, and keeps that connection only once it subscribes', async () => {
  const cluster = await ownCluster({ primaries: 4 });
  const redis = open(cluster.seeds[0], { name: 'idle', refreshIntervalMs: 250 });
  const connections = async () => (await connectionsNamed(cluster.nodes, 'idle')).length;
  await until(() => redis.stats().connects > 3);
  await until(async () => (await connections()) === 1);
  await redis.subscribe('news', () => {});
  await until(async () => (await connections()) >= 3);
});
