import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Link } from '../../src/connection/link';
import { startCluster, type TestCluster } from '../../src/testing';
import { failOverAndResume } from '../support/real-cluster';

const password = 'a "b"\\\n@é';
let cluster: TestCluster;

beforeAll(async () => {
  cluster = await startCluster({ replicas: 1, nodeTimeoutMs: 1000, password, config: { appendonly: 'yes' } });
});
afterAll(() => cluster?.stop());

async function shardOf(key) {
  const primary = await cluster.ownerOf(key);
  const [replica] = await cluster.replicasOf(primary);
  await primary.call('SET', key, 'kept');
  expect(await primary.call('WAIT', 1, 10_000)).toBe(1);
  return { primary, replica };
}

test('requires the password, which the URL carries', async () => {
  const [node] = cluster.nodes;
  await expect(Link.open(node).then((link) => link.call('DBSIZE'))).rejects.toMatchObject({ code: 'NOAUTH' });
  const credentials = () => ({ password: decodeURIComponent(new URL(cluster.url).password) });
  expect(await (await Link.open(node, { credentials })).call('DBSIZE')).toBe(0);
});

test('every node lists the replicas from the start', async () => {
  for (const node of cluster.nodes) {
    const ranges = await node.call('CLUSTER', 'SLOTS');
    expect(ranges.map(([, , ...servers]) => servers.length)).toEqual([2, 2, 2]);
  }
});

test('a planned failover swaps the roles', async () => {
  const { primary, replica } = await shardOf('b');
  await failOverAndResume(cluster, replica);
  expect(await cluster.ownerOf('b')).toBe(replica);
  expect(await cluster.replicasOf(replica)).toEqual([primary]);
  expect(await replica.call('GET', 'b')).toBe('kept');
});

test('the roles can be swapped back and forth', async () => {
  for (let round = 0; round < 2; round++) {
    const { replica } = await shardOf('b');
    await failOverAndResume(cluster, replica);
    expect(await cluster.ownerOf('b')).toBe(replica);
  }
});

test('a killed primary is replaced, and comes back as a replica', async () => {
  const { primary, replica } = await shardOf('c');
  const { pid } = primary;
  await cluster.kill(primary);
  await expect(primary.call('PING')).rejects.toMatchObject({ code: 'CONNECTION_LOST' });
  await expect(cluster.healthy({ timeoutMs: 0 })).rejects.toThrow(/is down and still owns slots/);
  await cluster.healthy();
  expect(await replica.call('GET', 'c')).toBe('kept');

  await cluster.restart(primary);
  await cluster.healthy();
  expect(primary.pid).not.toBe(pid);
  expect(await cluster.replicasOf(replica)).toEqual([primary]);
});

test('a frozen primary is replaced, and answers once thawed', async () => {
  const { primary, replica } = await shardOf('a');
  await cluster.freeze(primary);
  const ping = primary.call('PING');
  await cluster.healthy();
  expect(await cluster.ownerOf('a')).toBe(replica);
  expect(await Promise.race([ping, sleep(0, 'silent')])).toBe('silent');

  await cluster.thaw(primary);
  expect(await ping).toBe('PONG');
  await cluster.healthy();
  expect(await cluster.replicasOf(replica)).toEqual([primary]);
});

test('data survives a restart of every node', async () => {
  await shardOf('survivor');
  await Promise.all(cluster.nodes.map((node) => cluster.restart(node)));
  await cluster.healthy();
  expect(await (await cluster.ownerOf('survivor')).call('GET', 'survivor')).toBe('kept');
});

test('adds and removes a replica', async () => {
  const [primary] = await cluster.primaries();
  const added = await cluster.addNode({ replicaOf: primary });
  expect(await cluster.replicasOf(primary)).toContain(added);
  await cluster.removeNode(added);
  expect(await primary.call('CLUSTER', 'NODES')).not.toContain(added.id);
});

test('the replica of a removed primary gets another', async () => {
  const { primary, replica } = await shardOf('b');
  await cluster.removeNode(primary, { method: cluster.server.atomicMigration ? 'atomic' : 'keys' });
  await cluster.healthy();
  const replicas = await Promise.all((await cluster.primaries()).map((node) => cluster.replicasOf(node)));
  expect(replicas.flat()).toContain(replica);
});
