import { afterAll, beforeAll, expect, test } from 'vitest';
import { toSlots } from '../../src/admin/cluster/slot-ranges';
import { keySlot } from '../../src/protocol/slot';
import { startCluster, type TestCluster } from '../../src/testing';
import { NodeList } from '../../src/topology/cluster-nodes';

let cluster: TestCluster;

beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster?.stop());

const viewOf = async (node) => new NodeList(await node.call('CLUSTER', 'NODES'));
const slotCounts = () =>
  Promise.all(cluster.nodes.map(async (n) => toSlots((await viewOf(n)).self.ranges).length));
const otherThan = (node) => cluster.nodes.find((other) => other !== node);

async function fill(keys) {
  const owner = await cluster.ownerOf(keys[0]);
  await Promise.all(keys.map((key, i) => owner.call('SET', key, i, 'EX', 1000)));
  return owner;
}

async function expectEveryNodeToName(owner, slot) {
  for (const node of cluster.nodes) expect((await viewOf(node)).ownerOf(slot).id).toBe(owner.id);
}

test('starts three primaries with equal shares, ready to serve', async () => {
  expect(await slotCounts()).toEqual([5462, 5461, 5461]);
  expect(cluster.url).toBe(`redis://${cluster.seeds[0]}`);
  for (const node of cluster.nodes) {
    expect(await node.call('CLUSTER', 'INFO')).toContain('cluster_state:ok');
    const info = await node.call('INFO', 'server');
    expect(info).toContain(`process_id:${node.pid}\r`);
    expect(info).toContain(`${cluster.server.name}_version:${cluster.server.version}\r`);
  }
});

test.for(['keys', 'atomic'])('moves binary keys with their TTLs by %s', async (method, { skip }) => {
  if (method === 'atomic' && !cluster.server.atomicMigration) skip();
  const keys = Array.from({ length: 250 }, (_, i) => Buffer.from(`{${method}}\xff\0${i}`, 'latin1'));
  const to = otherThan(await fill(keys));
  await cluster.moveSlots([keySlot(method)], to, { method });

  await expectEveryNodeToName(to, keySlot(method));
  expect(await to.call('MGET', ...keys)).toEqual(keys.map((_, i) => String(i)));
  expect(await to.call('TTL', keys[0])).toBeGreaterThan(900);
});

test('moves more scattered slots atomically than one job takes', async ({ skip }) => {
  if (!cluster.server.atomicMigration) skip();
  const slots = Array.from({ length: 1100 }, (_, i) => 12_000 + 2 * i);
  const [to] = cluster.nodes;
  await cluster.moveSlots(slots, to, { method: 'atomic', slotsPerStep: slots.length });
  expect(toSlots((await viewOf(to)).self.ranges)).toEqual(expect.arrayContaining(slots));
});

test('names the version that atomic migration needs', async ({ skip }) => {
  if (cluster.server.atomicMigration) skip();
  await expect(cluster.moveSlots([0], cluster.nodes[1], { method: 'atomic' })).rejects.toThrow(/Redis 8.4/);
});

test('passes a slot round and round with every node in agreement after each move', async () => {
  for (let round = 1; round <= 12; round++) {
    const to = cluster.nodes[round % 3];
    await cluster.moveSlots([7], to);
    await expectEveryNodeToName(to, 7);
  }
});

test('takes slots from several owners, and counts only those that move', async () => {
  const progress = [];
  const onProgress = ({ moved, total }) => progress.push(`${moved}/${total}`);
  await cluster.moveSlots([1, 2, 2, 3, 6000, 16_000], cluster.nodes[1], { slotsPerStep: 2, onProgress });
  expect(progress).toEqual(['2/4', '3/4', '4/4']);
});

test('answers ASK during a slow move', async () => {
  const from = await cluster.ownerOf('slow');
  const move = cluster.moveSlots([keySlot('slow')], otherThan(from), { pauseMs: 1500 });
  await expect.poll(() => from.call('GET', 'slow').catch(({ code }) => code), { timeout: 5000 }).toBe('ASK');
  await move;
});

test('holds a slot with half of its keys moved until it is released', async () => {
  const keys = [...'abcdef'].map((name) => `{half}${name}`);
  const slot = keySlot('half');
  const from = await fill(keys);
  const to = otherThan(from);
  const counts = () => Promise.all([from, to].map((node) => node.call('CLUSTER', 'COUNTKEYSINSLOT', slot)));

  const held = await cluster.holdSlot(slot, to);
  expect(await counts()).toEqual([3, 3]);
  await expect(cluster.moveSlots([slot], to)).rejects.toThrow(/in the middle of moving/);
  await held.release();
  await held.release();
  expect(await counts()).toEqual([0, 6]);
  await expectEveryNodeToName(to, slot);
});

test('holds a slot with just the named keys moved', async () => {
  const from = await fill(['{named}stays', '{named}goes']);
  const held = await cluster.holdSlot(keySlot('named'), otherThan(from), { move: ['{named}goes'] });
  expect(await from.call('GET', '{named}stays')).toBe('0');
  await expect(from.call('GET', '{named}goes')).rejects.toMatchObject({ code: 'ASK' });
  await held.release();
});

test('scales out and in without losing a key', async () => {
  const keyCount = async () =>
    (await Promise.all(cluster.nodes.map((n) => n.call('DBSIZE')))).reduce((a, b) => a + b);
  for (let i = 0; i < 100; i++) await fill([`spread:${i}`]);
  const before = await keyCount();

  const added = await cluster.addNode();
  expect(await cluster.primaries()).toContain(added);
  await cluster.rebalance();
  expect(await slotCounts()).toEqual([4096, 4096, 4096, 4096]);

  const [leaver] = cluster.nodes;
  await cluster.removeNode(leaver, { method: cluster.server.atomicMigration ? 'atomic' : 'keys' });
  expect((await slotCounts()).sort()).toEqual([5461, 5461, 5462]);
  expect(await keyCount()).toBe(before);
  expect(() => process.kill(leaver.pid, 0)).toThrow(/ESRCH/);
  for (const node of cluster.nodes) expect((await viewOf(node)).entry(leaver.id)).toBeUndefined();
});

test.each([
  [(node) => cluster.moveSlots([16_384], node), /slot must be an integer from 0 to 16383/],
  [(node) => cluster.moveSlots([1], node, { method: 'fast' }), /must be one of keys, atomic/],
  [(node) => cluster.moveSlots([1], node.address), /must be one of cluster.nodes/],
  [(node) => cluster.holdSlot(1, node, { move: ['a'] }), /Slot 1 is not the slot of "a"/],
  [async () => cluster.holdSlot(1, await cluster.ownerOf(1)), /already owns slot 1/],
  [(node) => cluster.failover(node), /not a running replica/],
  [(node) => cluster.silenceConnections(node), /proxy: true/],
  [() => cluster.rebalance({ pause: 1 }), /Did you mean "pauseMs"/],
])('explains a mistaken call (%#)', async (call, message) => {
  await expect(call(cluster.nodes[0])).rejects.toThrow(message);
});
