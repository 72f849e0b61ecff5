import { afterAll, afterEach, expect, test } from 'vitest';
import { keySlot } from '../../src';
import { Admin } from '../../src/admin';
import type { TestCluster, TestNode } from '../../src/testing';
import { endsOfAMove, numbered, open, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
let admin: Admin;

shareCluster(
  (started) => {
    cluster = started;
    admin = new Admin(cluster.seeds);
  },
  { primaries: 4 },
);
afterAll(() => admin?.close());
afterEach(async () => expect((await admin.check()).problems).toEqual([]));

const fix = async (options?) => (await (await admin.planFix(options)).run()).conflicts;
const kinds = async () => (await admin.check()).problems.map(({ kind }) => kind);
const read = (...keys) => open(cluster.seeds).mget(keys);
const asking = async (node, ...command) =>
  (await Promise.all([node.call('ASKING'), node.call(...command)]))[1];
const setSlot = (node, slot, ...state) => node.call('CLUSTER', 'SETSLOT', slot, ...state);

async function plant(node: TestNode, key: string, value: string) {
  await setSlot(node, keySlot(key), 'IMPORTING', (await cluster.ownerOf(key)).id);
  await asking(node, 'SET', key, value, 'EX', 1000);
  await setSlot(node, keySlot(key), 'STABLE');
}

test.for([1, 2, 3, 4])('mends a move that stopped after step %i', async (count) => {
  const [a, b] = [`{step${count}}a`, `{step${count}}b`];
  const { slot, source, target } = await endsOfAMove(cluster, a);
  await source.call('MSET', a, 'a', b, 'b');
  const migrate = (key) => source.call('MIGRATE', target.host, target.port, key, 0, 10_000);
  const steps = [
    () => setSlot(target, slot, 'IMPORTING', source.id),
    () => setSlot(source, slot, 'MIGRATING', target.id),
    () => migrate(a),
    () => migrate(b).then(() => setSlot(target, slot, 'NODE', target.id)),
  ];
  for (const step of steps.slice(0, count)) await step();
  expect(await fix()).toEqual([]);
  expect(await cluster.ownerOf(slot)).toBe(count === 1 ? source : target);
  expect(await read(a, b)).toEqual(['a', 'b']);
});

test('finishes a move although a third node imports the slot too', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'third');
  const third = (await cluster.primaries()).find((node) => node !== source && node !== target);
  await source.call('SET', 'third', 'v');
  await cluster.holdSlot(slot, target, { move: [] });
  await setSlot(third, slot, 'IMPORTING', source.id);
  await fix();
  expect(await cluster.ownerOf(slot)).toBe(target);
  expect(await read('third')).toEqual(['v']);
});

test('finishes a move that only the source remembers', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'half');
  await source.call('MSET', '{half}a', 'a', '{half}b', 'b');
  await cluster.holdSlot(slot, target);
  await setSlot(target, slot, 'STABLE');
  expect(await kinds()).toEqual(['open', 'stray-keys']);
  await fix();
  expect(await read('{half}a', '{half}b')).toEqual(['a', 'b']);
});

test('mends a slot that the source gave up and the target never took', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'dropped');
  await source.call('SET', 'dropped', 'v');
  await cluster.holdSlot(slot, target);
  await setSlot(source, slot, 'NODE', target.id);
  await fix();
  expect(await read('dropped')).toEqual(['v']);
});

test('keeps the latest value after a MIGRATE timed out', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'late');
  await source.call('SET', 'late', 'old');
  await cluster.holdSlot(slot, target, { move: [] });
  await cluster.freeze(target);
  const failure = await source
    .call('MIGRATE', target.host, target.port, 'late', 0, 50)
    .catch(({ code }) => code);
  await cluster.thaw(target);
  expect(failure).toBe('IOERR');
  await expect.poll(() => asking(target, 'GET', 'late'), { timeout: 20_000 }).toBe('old');
  await source.call('SET', 'late', 'new');
  const [{ savedAs }] = await fix();
  expect(await read('late', savedAs)).toEqual(['new', 'old']);
});

test('keeps both values of a key on both sides, even after another tool has tried to move it', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'doubt');
  await source.call('SET', 'doubt', 'source');
  await cluster.holdSlot(slot, target, { move: [] });
  await asking(target, 'SET', 'doubt', 'target');
  await expect(source.call('MIGRATE', target.host, target.port, 'doubt', 0, 10_000)).rejects.toThrow(
    /BUSYKEY/,
  );
  const [{ key, savedAs }] = await fix();
  expect(await read(key, savedAs)).toEqual(['source', 'target']);
});

test('brings strays home, drops an equal copy, and keeps one that differs', async () => {
  const { source, target } = await endsOfAMove(cluster, 's');
  await source.call('MSET', '{s}same', 'v', '{s}differs', 'owner');
  for (const key of ['{s}same', '{s}differs', '{s}alone']) await plant(target, key, 'v');
  expect(await kinds()).toEqual(['stray-keys']);
  const conflicts = await fix();
  expect(conflicts).toMatchObject([{ key: Buffer.from('{s}differs'), foundOn: target.address }]);
  expect(await read('{s}same', '{s}alone', '{s}differs', conflicts[0].savedAs)).toEqual([
    'v',
    'v',
    'owner',
    'v',
  ]);
  expect(await source.call('TTL', conflicts[0].savedAs)).toBeGreaterThan(900);
});

test('covers unowned slots, with keys on several nodes or on none', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'u');
  await source.call('MSET', '{u}a', 'a', '{u}b', 'b');
  await plant(target, '{u}c', 'c');
  await Promise.all(cluster.nodes.map((node) => node.call('CLUSTER', 'DELSLOTS', slot, slot + 1)));
  expect(await kinds()).toContain('uncovered');
  await fix();
  expect(await cluster.ownerOf(slot)).toBe(source);
  expect(await read('{u}a', '{u}b', '{u}c')).toEqual(['a', 'b', 'c']);
});

test('refuses to plan moves, and points to fix, when the nodes will never agree', async () => {
  const { slot, source } = await endsOfAMove(cluster, 'disowned');
  await source.call('SET', 'disowned', 'v');
  await source.call('CLUSTER', 'DELSLOTS', slot);
  await expect(admin.planRebalance()).rejects.toThrow(/see check and fix/);
  await fix();
  expect(await read('disowned')).toEqual(['v']);
});

test('settles a slot that two primaries claim', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'twice');
  await source.call('SET', 'twice', 'v');
  await source.call('CLUSTER', 'BUMPEPOCH');
  await cluster.healthy();
  await setSlot(target, slot, 'NODE', target.id);
  await fix();
  expect(await read('twice')).toEqual(['v']);
});

test('waits for an atomic migration that is still running', async ({ skip }) => {
  if (!cluster.server.atomicMigration) skip();
  const { slot, source, target } = await endsOfAMove(cluster, 'job');
  await source.call('MSET', '{job}a', 'a', '{job}b', 'b');
  await source.call('CONFIG', 'SET', 'rdb-key-save-delay', 1_000_000);
  if (cluster.server.name === 'redis') await target.call('CLUSTER', 'MIGRATION', 'IMPORT', slot, slot);
  else await source.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', slot, slot, 'NODE', target.id);
  await fix();
  await source.call('CONFIG', 'SET', 'rdb-key-save-delay', 0);
  expect(await cluster.ownerOf(slot)).toBe(target);
  expect(await read('{job}a', '{job}b')).toEqual(['a', 'b']);
});

test('a signal cancels an atomic migration, and leaves the slot whole with its source', async ({ skip }) => {
  if (!cluster.server.atomicMigration) skip();
  const { source, target } = await endsOfAMove(cluster, '06S');
  const keys = numbered('{06S}', 100);
  await source.call('MSET', ...keys.flatMap((key) => [key, key]));
  await source.call('CONFIG', 'SET', 'rdb-key-save-delay', 200_000);
  const plan = await admin.planReshard({ from: [source.id], to: target.id, slots: 1, method: 'atomic' });
  const stopping = new AbortController();
  const running = plan.run({ signal: stopping.signal });
  await expect.poll(kinds, { timeout: 20_000 }).toContain('open');
  stopping.abort();
  await expect(running).rejects.toMatchObject({ code: 'ABORTED' });
  await source.call('CONFIG', 'SET', 'rdb-key-save-delay', 0);
  expect(await source.call('MGET', ...keys)).toEqual(keys);
});

test('finds stray keys as a user who may not run scripts', async () => {
  const { target } = await endsOfAMove(cluster, 'unscripted');
  await plant(target, 'unscripted', 'v');
  await target.call('ACL', 'SETUSER', 'default', '-@scripting');
  expect(await kinds()).toEqual(['stray-keys']);
  await fix();
  await target.call('ACL', 'SETUSER', 'default', '+@all');
  expect(await read('unscripted')).toEqual(['v']);
});

test('moves no slot onto stray keys', async () => {
  const { source, target } = await endsOfAMove(cluster, '06S');
  await plant(target, '{06S}stray', 'v');
  const plan = await admin.planReshard({ from: [source.id], to: target.id, slots: 1 });
  await expect(plan.run()).rejects.toThrow(/holds stray keys/);
  await fix();
  await plan.run();
  expect(await read('{06S}stray')).toEqual(['v']);
});

test('brings the strays of a node home before it deletes the node', async () => {
  const leaver = await cluster.addNode();
  await cluster.moveSlots([keySlot('own')], leaver);
  await leaver.call('SET', 'own', 'own');
  await plant(leaver, 'stray', 'stray');
  await (await admin.planDelNode(leaver.id, { drain: true })).run();
  await cluster.kill(leaver);
  expect(await read('own', 'stray')).toEqual(['own', 'stray']);
});

test('finishes a move whose target has failed over', async () => {
  const { slot, source, target } = await endsOfAMove(cluster, 'heir');
  const heir = await cluster.addNode({ replicaOf: target });
  await source.call('MSET', '{heir}a', 'a', '{heir}b', 'b');
  await cluster.holdSlot(slot, target);
  await cluster.failover(heir);
  await fix();
  expect(await cluster.ownerOf(slot)).toBe(heir);
  expect(await read('{heir}a', '{heir}b')).toEqual(['a', 'b']);
});

test("gives up a dead primary's keys only when told to, and can then delete it", async () => {
  const dead = cluster.nodes[3];
  await cluster.kill(dead);
  expect(await kinds()).toEqual(expect.arrayContaining(['failing', 'uncovered']));
  await expect(fix()).rejects.toThrow(/abandon/);
  await expect(admin.planDelNode(dead.id)).rejects.toThrow(/still owns slots/);
  await expect
    .poll(() => cluster.nodes[0].call('CLUSTER', 'INFO'), { timeout: 20_000 })
    .toContain('state:fail');
  await fix({ abandon: true });
  await (await admin.planDelNode(dead.id)).run();
});
