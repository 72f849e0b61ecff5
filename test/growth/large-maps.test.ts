import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import { record, until } from '../support/observe';
import { numbered, open } from '../support/real-cluster';
import { toResp } from '../support/resp';
import { rawBytes, ScriptedCluster } from '../support/scripted-cluster';

/** Deals the slots to the nodes, and has them answer what subscribers and caches ask. */
function deal(cluster: ScriptedCluster, nodeOf: (slot: number) => number) {
  for (const slot of cluster.owners.keys()) cluster.owners[slot] = cluster.nodes[nodeOf(slot)];
  const map = rawBytes(toResp(cluster.slotMap()));
  cluster.script = ({ name, args: [first] }) => {
    if (name === 'CLUSTER') return map;
    if (name.endsWith('SUBSCRIBE')) return [name.toLowerCase(), first, 1];
    if (name === 'HELLO') return rawBytes('%1\r\n+proto\r\n:3\r\n');
    if (name === 'PTTL') return -1;
    return name === 'CLIENT' && first === 'ID' ? 1 : undefined;
  };
}

test('on a map of 1,000 nodes, a client opens only the connections that it uses', async () => {
  const cluster = await ScriptedCluster.start(1000);
  deal(cluster, (slot) => Math.floor((slot * 1000) / 16_384));
  const { nodes } = cluster;
  const ownerOf = (key: string) => cluster.owners[keySlot(key)];
  const redis = open(nodes[0].address, { refreshIntervalMs: 250 });

  async function expectOpenAfterRefreshes(...used: unknown[]) {
    const timesAsked = () => cluster.received('CLUSTER').filter(({ node }) => used.includes(node)).length;
    const before = timesAsked();
    await until(() => timesAsked() >= before + 2);
    const connections = () => nodes.flatMap((node) => new Array(node.openConnections).fill(node.address));
    await expect
      .poll(() => connections().sort(), { timeout: 10_000 })
      .toEqual(used.map((node) => node.address).sort());
  }

  expect(await redis.nodes()).toHaveLength(1000);
  await expectOpenAfterRefreshes(nodes[0]);

  const cached = redis.with({ cache: true });
  await until(async () => (await cached.get('hot')) === 'hot' && redis.stats().cache.hits > 0);
  await expectOpenAfterRefreshes(nodes[0], ownerOf('hot'), ownerOf('hot'));

  await redis.subscribe('news', () => {});
  await redis.ssubscribe('prices', () => {});
  const home = cluster.received('SUBSCRIBE').findLast(({ args }) => args[0] === 'news')?.node;
  await expectOpenAfterRefreshes(nodes[0], ownerOf('hot'), ownerOf('hot'), home, ownerOf('prices'));

  // On a busy machine a map may be slow to come, and then another node is asked, briefly.
  expect(nodes.filter(({ connections }) => connections > 0).length).toBeLessThan(20);
});

test('a map in 16,384 fragments routes each key to its owner, also once every slot has moved', async () => {
  const cluster = await ScriptedCluster.start(3);
  deal(cluster, (slot) => slot % 3);
  const redis = open(cluster.seeds[0]);
  const keys = numbered('key', 2000);
  const getAll = () => Promise.all(keys.map((key) => redis.get(key)));

  expect((await redis.nodes()).flatMap(({ slots }) => slots)).toHaveLength(16_384);
  expect(await getAll()).toEqual(keys);
  expect(cluster.received('GET')).toHaveLength(keys.length);

  const changes = record(redis, 'topology');
  deal(cluster, (slot) => (slot + 1) % 3);
  expect(await redis.get('first')).toBe('first');
  await until(() => changes.length > 0);
  expect(await getAll()).toEqual(keys);
  expect(redis.stats().moved).toBeLessThanOrEqual(1);
});
