import { beforeEach, describe, expect, test } from 'vitest';
import type { TestCluster, TestNode } from '../../src/testing';
import { serve, Tunnel, tunnelsTo } from '../connecting/network';
import { inbox, subscribersAt } from '../pubsub/listening';
import { failureOf, kindsOf, record, until } from '../support/observe';
import { infoCount, numbered, open, ownCluster, shareCluster } from '../support/real-cluster';

let ours: TestCluster;
let theirs: TestCluster;
let stranger: TestNode;
shareCluster((started) => {
  ours = started;
});
shareCluster(
  (started) => {
    theirs = started;
    [stranger] = theirs.nodes;
  },
  { primaries: 1 },
);
beforeEach(async () => {
  await ours.healthy();
  for (const node of [...ours.nodes, stranger]) await node.call('FLUSHALL');
});

const KEYS = numbered('key', 20);
const PAIRS = KEYS.flatMap((key) => [key, 'v']);

/** Ends the tunnel's connections, and leads new ones to another server. */
async function handOver(tunnel: Tunnel, target: { port: number }) {
  tunnel.close();
  tunnel.target = target;
  await tunnel.open();
}

async function userWith(nodes: Pick<TestNode, 'call'>[], rules: string[]) {
  for (const node of nodes)
    await node.call('ACL', 'SETUSER', 'app', 'reset', 'on', '>pw', '~*', '&*', '+@all', ...rules);
  return { username: 'app', password: 'pw' };
}

const RIGHTS = { 'all rights': [], 'only CLUSTER SLOTS': ['-cluster', '+cluster|slots'] };

test('a seed that now serves another cluster gets no writes while a primary restarts', async () => {
  const seed = await Tunnel.to(ours.nodes[0]);
  const redis = open(seed.address, { refreshIntervalMs: 250 });
  await redis.mset(PAIRS);
  await until(() => !redis.stats().nodes[seed.address].connected);
  seed.target = stranger;
  const dials = () => infoCount(stranger, 'total_connections_received:');
  const before = await dials();
  const primary = await ours.ownerOf('k');
  const downs = record(redis, 'nodeDown');
  await ours.kill(primary);
  await until(() => downs.some(({ node }) => node === primary.address));
  const write = redis.set('k', 'v');
  await until(async () => (await dials()) > before).finally(() => ours.restart(primary));
  await write;
  await redis.mset(PAIRS);
  expect(await stranger.call('DBSIZE')).toBe(0);
  expect(await primary.call('GET', 'k')).toBe('v');
});

describe.for(Object.entries(RIGHTS))('with %s', ([, rules]) => {
  test.for(['cluster', 'standalone server'])(
    "nothing is sent to a %s at a primary's address",
    async (kind) => {
      const other = kind === 'cluster' ? stranger : await serve();
      const login = await userWith([...ours.nodes, other], rules);
      const { mapAddress } = await tunnelsTo(ours.nodes);
      const primary = await ours.ownerOf('k');
      const tunnel = mapAddress(primary);
      const redis = open(tunnel.address, { ...login, mapAddress });
      await redis.set('k', 'ours');
      await other.call('SET', 'k', 'theirs');
      const downs = record(redis, 'nodeDown');
      await handOver(tunnel, other);
      await until(() => downs.length > 0);

      const brief = redis.with({ timeoutMs: 1500 });
      const errors = await Promise.all(
        [
          brief.set('k', 'lost'),
          brief.get('k'),
          brief.with({ cache: true }).get('k'),
          brief.blpop('{k}list', 1),
          brief.watch('k', (tx) => tx.multi().del('k').exec()),
          brief.subscribe('__keyevent@0__:set', () => {}),
        ].map(failureOf),
      );
      expect(kindsOf(errors)).toEqual(['TIMEOUT not-applied']);
      expect(errors[0].message).toContain('not a node of this cluster');
      await failureOf(redis.with({ timeoutMs: 300 }).flushall());
      expect(await other.call('GET', 'k')).toBe('theirs');

      await handOver(tunnel, primary);
      expect(await redis.get('k')).toBe('ours');
    },
  );

  test('a cluster that was replaced at the same addresses is found', async () => {
    const login = await userWith([...ours.nodes, stranger], rules);
    const seed = await Tunnel.to(stranger);
    const redis = open(seed.address, {
      ...login,
      mapAddress: ({ port }) => (port === stranger.port || port === ours.nodes[0].port ? seed : undefined),
    });
    await redis.subscribe('news', inbox());
    await handOver(seed, ours.nodes[0]);
    await until(async () =>
      (await Promise.all(ours.nodes.map((node) => subscribersAt(node, 'news')))).includes(1),
    );
    await redis.mset(PAIRS);
    expect(await open(ours.url).dbsize()).toBe(KEYS.length);
  });
});

test("a stranger at a former member's address is not adopted even when the cluster is gone", async () => {
  const { tunnels, mapAddress, seed } = await tunnelsTo(ours.nodes);
  const redis = open(seed, { mapAddress, timeoutMs: 2000 });
  await redis.mget(KEYS);
  const downs = record(redis, 'nodeDown');
  for (const tunnel of tunnels) tunnel.close();
  await handOver(tunnels[1], stranger);
  await until(() => downs.length === 3);
  await failureOf(redis.mset(PAIRS));
  expect(await stranger.call('DBSIZE')).toBe(0);
});

test('a seed that leads elsewhere is not adopted while the cluster is slow to answer', async () => {
  const cluster = await ownCluster({ proxy: true });
  const seed = await Tunnel.to(cluster.nodes[0]);
  const redis = open(seed.address);
  await redis.mget(KEYS);
  await handOver(seed, stranger);
  for (const node of cluster.nodes) await cluster.shapeLink(node, { roundTripMs: 2000 });
  await redis.mget(KEYS);
  await redis.mset(PAIRS);
  expect(await stranger.call('DBSIZE')).toBe(0);
});

test('a standalone server and a cluster can replace each other behind the seed', async () => {
  const server = await serve();
  const seed = await Tunnel.to(server);
  const redis = open(seed.address, { mapAddress: () => seed });
  await server.call('SET', 'k', 'standalone');
  await stranger.call('SET', 'k', 'cluster');
  expect(await redis.get('k')).toBe('standalone');
  await handOver(seed, stranger);
  await until(async () => (await redis.nodes())[0].id === stranger.id);
  expect(await redis.get('k')).toBe('cluster');
  await handOver(seed, server);
  expect(await redis.get('k')).toBe('standalone');
});

test.for(['SOFT', 'HARD'])(
  'a replica that leaves by a %s reset does not take the client along',
  async (reset) => {
    const cluster = await ownCluster({
      primaries: 2,
      proxy: true,
      config: { 'cluster-require-full-coverage': 'no' },
    });
    const leaver = await cluster.addNode({ replicaOf: cluster.nodes[0] });
    await cluster.healthy();
    // The others go on listing it, as a client's map may.
    for (const node of cluster.nodes) await node.call('CONFIG', 'SET', 'cluster-node-timeout', 60_000);
    await cluster.partition(leaver, { from: 'peers' });
    const redis = open(leaver.address);
    const maps = record(redis, 'topology');
    await redis.mget(KEYS);
    await leaver.call('CLUSTER', 'RESET', reset);
    await leaver.call('CLUSTER', 'ADDSLOTS', ...Array.from({ length: 16_384 }, (_, slot) => slot));
    await leaver.call('CONFIG', 'RESETSTAT');
    // A subscription has the map polled.
    await redis.subscribe('news', () => {});
    await until(async () => String(await leaver.call('INFO', 'commandstats')).includes('cmdstat_cluster'));
    await redis.mset(PAIRS);
    expect(maps.flatMap(({ primaries }) => primaries)).not.toContain(leaver.address);
    expect(await leaver.call('DBSIZE')).toBe(0);
  },
);
