import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import { failureOf, kindsOf, record, until } from '../support/observe';
import { numbered, open } from '../support/real-cluster';
import { CUT, redirect, ScriptedCluster, SILENCE, startScripted } from '../support/scripted-cluster';

/** How fast a count grows, for each second, until `work` is done. */
async function rateDuring(count: () => number, work: Promise<unknown>): Promise<number> {
  const [before, start] = [count(), performance.now()];
  await work;
  return ((count() - before) * 1000) / (performance.now() - start);
}

test('starts from the last of many dead and silent seeds', async () => {
  const cluster = await ScriptedCluster.start(13);
  const good = cluster.nodes[12];
  cluster.owners.fill(good);
  cluster.script = ({ node }) => (node === good ? undefined : SILENCE);
  await Promise.all(cluster.nodes.slice(0, 9).map((node) => node.stop()));
  expect(await open(cluster.seeds, { connectTimeoutMs: 60_000 }).set('k', 'v')).toBe('OK');
});

test('starts from a lone seed that is silent, then loading, then in no cluster, then well', async () => {
  const cluster = await ScriptedCluster.start(1);
  cluster.answerNext('CLUSTER', SILENCE, new Error('LOADING wait'), []);
  const redis = open(cluster.seeds);
  await Promise.all([1, 2, 3].map((value) => redis.set('k', value)));
  expect(cluster.executed.map(({ args }) => args[1])).toEqual(['1', '2', '3']);
});

test('recovers through its seed when every node has been replaced, and stops dialling the old ones', async () => {
  const cluster = await ScriptedCluster.start(5);
  const [seed, cutting, silent, ...fresh] = cluster.nodes;
  const keys = numbered('k', 50);
  cluster.owners.fill(cutting).fill(silent, 8000);
  const redis = open(seed.address, { refreshIntervalMs: 250 });
  await Promise.all(keys.map((key) => redis.get(key)));

  cluster.script = ({ node }) => (node === cutting ? CUT : node === silent ? SILENCE : undefined);
  cluster.owners.fill(fresh[0]).fill(fresh[1], 8000);
  expect(await Promise.all(keys.map((key) => redis.get(key)))).toEqual(keys);
  await until(() => Object.keys(redis.stats().nodes).length === 3 && silent.openConnections === 0);
  const [dials, refreshes] = [cutting.connections + silent.connections, cluster.received('CLUSTER').length];
  await until(() => cluster.received('CLUSTER').length > refreshes + 3);
  expect(cutting.connections + silent.connections).toBe(dials);
});

test('a node that keeps answering with an old map misleads no call for long', async () => {
  const { cluster, nodes, redis } = await startScripted(3, { refreshIntervalMs: 250 });
  const [gone, stale, owner] = nodes;
  const oldMap = cluster.slotMap();
  cluster.script = ({ node, name }) => (node === stale && name === 'CLUSTER' ? oldMap : undefined);
  cluster.owners.fill(owner);
  const downs = record(redis, 'nodeDown');
  await gone.stop();
  await until(() => downs.length > 0);
  const writes = [];
  while (cluster.received('CLUSTER').length < 6) await sleep(20, writes.push(redis.set('k', writes.length)));
  await Promise.all(writes);
  expect(cluster.executed.map(({ args }) => Number(args[1]))).toEqual([...writes.keys()]);
});

test('when a refresh moves a slot, new writes wait for those in flight to the old owner', async () => {
  const { cluster, nodes, redis } = await startScripted(2, { refreshIntervalMs: 250 });
  let release: (() => void) | undefined;
  cluster.answerNext('SET', new Promise((resolve) => (release = resolve)));
  const maps = record(redis, 'topology');
  const writes = [redis.set('k', 1)];
  await until(() => cluster.received('SET').length > 0);
  cluster.owners[keySlot('k')] = nodes[1];
  cluster.owners[keySlot('other')] = nodes[1];
  await until(() => maps.length > 0);
  await redis.get('other');
  writes.push(redis.set('k', 2));
  await redis.get('other');
  release();
  await Promise.all(writes);
  expect(cluster.executed.filter(({ name }) => name === 'SET').map(({ args }) => args[1])).toEqual([
    '1',
    '2',
  ]);
});

test('after a MOVED to itself, a new socket is tried', async () => {
  const { cluster, redis } = await startScripted(1);
  cluster.script = ({ name, node, connection }) =>
    name === 'SET' && connection === 1 ? redirect('MOVED', 'k', node) : undefined;
  await Promise.all([1, 2, 3].map((value) => redis.set('k', value)));
  expect(cluster.executed.map(({ args }) => args[1])).toEqual(['1', '2', '3']);
});

test('a slot that nobody serves fails by name while the rest work, and is found once it is assigned', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  cluster.owners[keySlot('orphan')] = undefined;
  const error = await failureOf(redis.with({ timeoutMs: 1000 }).mset({ served: 1, orphan: 2 }));
  expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'partial', failures: [{ key: 'orphan' }] });
  expect(error.message).toContain(`slot ${keySlot('orphan')}, which no node serves`);
  const write = redis.set('orphan', 3);
  cluster.owners[keySlot('orphan')] = nodes[0];
  expect(await write).toBe('OK');
});

test('a node that is down costs a few dials and refreshes a second, and none once no call waits', async () => {
  const { cluster, nodes, redis } = await startScripted(2);
  cluster.script = ({ node }) => (node === nodes[0] ? CUT : undefined);
  const attempts = () => nodes[0].connections + cluster.received('CLUSTER').length;
  const view = redis.with({ timeoutMs: 2000 });
  const errors = Promise.all(numbered('k', 3000).map((key) => failureOf(view.get(key))));
  expect(await rateDuring(attempts, errors)).toBeLessThan(15);
  expect(kindsOf(await errors)).toEqual(['TIMEOUT not-applied']);
  await until(async () => (await rateDuring(attempts, sleep(700))) === 0);
});

test('thousands of calls that get CLUSTERDOWN are not resent flat out', async () => {
  const { cluster, redis } = await startScripted(1);
  cluster.script = ({ name }) => (name === 'SET' ? new Error('CLUSTERDOWN The cluster is down') : undefined);
  const writes = Promise.all(numbered('k', 2000).map((key) => redis.set(key, 1)));
  await sleep(2500);
  // Backoff that doubles gives each about 11 attempts in this time. At the pace of a lone call it would be 35.
  expect(redis.stats().retries / 2000).toBeLessThan(16);
  cluster.script = () => undefined;
  await writes;
  expect(cluster.executed).toHaveLength(2000);
});

test('a node with no room for leased connections is not dialled flat out', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  const full = (socket) => socket.end('-ERR max number of clients reached\r\n');
  cluster.script = ({ connection }) => (connection > 1 ? full : undefined);
  const view = redis.with({ timeoutMs: 2500 });
  const errors = Promise.all(numbered('list', 50).map((key) => failureOf(view.blpop(key, 0))));
  await sleep(1000);
  expect(await rateDuring(() => nodes[0].connections, errors)).toBeLessThan(50);
  expect(kindsOf(await errors)).toEqual(['TIMEOUT not-applied']);
});

test('a whole-cluster read waits through a failover', async () => {
  const { cluster, nodes, redis } = await startScripted(2, { timeoutMs: 4000 });
  cluster.script = ({ name }) => (name === 'DBSIZE' ? 7 : undefined);
  await nodes[0].stop();
  const size = redis.dbsize();
  await sleep(600);
  cluster.owners.fill(nodes[1]);
  expect(await size).toBe(7);
});
