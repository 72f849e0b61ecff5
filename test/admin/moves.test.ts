import { randomBytes } from 'node:crypto';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { Admin } from '../../src/admin';
import { startCluster, type TestCluster } from '../../src/testing';
import { endsOfAMove, numbered, open, resetCounts, shareCluster } from '../support/real-cluster';

const login = { username: 'operator', password: 'pass word' };
let cluster: TestCluster;
let admin: Admin;

shareCluster(
  (started) => {
    cluster = started;
    admin = new Admin(cluster.seeds, { ...login, tls: cluster.tls });
  },
  { password: 'other', tls: true, nodeTimeoutMs: 15_000 },
);
afterAll(() => admin?.close());

const client = () => open(cluster.seeds, { ...login, tls: cluster.tls, timeoutMs: 60_000 });
/** In slot 0. */
const TAG = '{06S}';

test('moves a 100 MB key, binary keys and TTLs over TLS as an ACL user, by each method', async () => {
  for (const node of cluster.nodes)
    await node.call('ACL', 'SETUSER', login.username, 'on', `>${login.password}`, '~*', '+@all');
  const redis = client().with({ buffers: true });
  const binary = Buffer.from(`${TAG}\xff\0\r\n`, 'latin1');
  const big = Buffer.alloc(100 * 2 ** 20, randomBytes(2 ** 20));
  await redis.set(binary, binary, 'EX', 1000);
  await redis.set(`${TAG}big`, big);
  for (const [i, method] of (['keys', 'auto'] as const).entries()) {
    const [from, to] = cluster.nodes.slice(i);
    const plan = await admin.planReshard({ from: [from.address], to: to.id, slots: 1, method });
    const isAtomic = method === 'auto' && cluster.server.atomicMigration;
    expect(plan.notes).toEqual([isAtomic ? 'Slots move by atomic migration.' : 'Slots move key by key.']);
    await plan.run();
    expect((await admin.locate(binary)).owner.id).toBe(to.id);
    await expect(plan.run()).rejects.toThrow(/no longer owns/);
  }
  expect(await redis.get(binary)).toEqual(binary);
  expect(await redis.ttl(binary)).toBeGreaterThan(800);
  expect((await redis.get(`${TAG}big`)).equals(big)).toBe(true);
  await redis.del(binary, `${TAG}big`);
});

test.for(['keys', 'memory'] as const)('rebalances by %s, with weights', async (by) => {
  await client().mset(new Map(numbered('key', 6000).map((key) => [key, 'v'])));
  const heavy = cluster.nodes[by === 'keys' ? 0 : 1];
  const options = { by, weights: { [heavy.id]: 2 } };
  const plan = await admin.planRebalance(options);
  expect(/estimate/.test(String(plan.notes))).toBe(by === 'memory');
  await plan.run();
  const { shards } = await admin.check();
  expect(Math.abs(shards.find(({ id }) => id === heavy.id).keys - 3000)).toBeLessThan(120);
  expect((await admin.planRebalance(options)).steps).toEqual([]);
});

test('dials nodes where mapAddress says, and still knows them by the addresses that they announce', async () => {
  const mapAddress = ({ port }) => ({ host: 'localhost', port });
  const mapping = new Admin(cluster.seeds, { ...login, tls: cluster.tls, mapAddress });
  onTestFinished(() => mapping.close());
  const [from, to] = cluster.nodes;
  const plan = await mapping.planReshard({ from: [from.address], to: to.address, slots: 1, method: 'keys' });
  expect(plan.moves[0].to.address).toBe(`localhost:${to.port}`);
  await plan.run();
  expect(await cluster.ownerOf(plan.moves[0].ranges[0][0])).toBe(to);
});

test('says which names it does not know, and refuses what is not empty', async () => {
  await expect(admin.planFailover('zz')).rejects.toThrow(/No node goes by "zz"/);
  await expect(admin.planCreate()).rejects.toThrow(/already part of a cluster/);
  await expect(admin.planReshard({ from: 'all', to: cluster.seeds[0], slots: 16_384 })).rejects.toThrow(
    /sources hold/,
  );
});

test('moves a slot back key by key while Redis still trims it after an atomic move', async ({ skip }) => {
  if (cluster.server.name !== 'redis' || !cluster.server.atomicMigration) skip();
  const own = await startCluster({ primaries: 2, config: { 'enable-debug-command': 'yes' } });
  onTestFinished(() => own.stop());
  const { slot, source, target } = await endsOfAMove(own, 'trim');
  const keys = numbered('{trim}', 20);
  await source.call('MSET', ...keys.flatMap((key) => [key, key]));
  await source.call('DEBUG', 'ASM-TRIM-METHOD', 'active', -1);
  await own.moveSlots([slot], target, { method: 'atomic' });
  await resetCounts(own);
  const moving = own.moveSlots([slot], source, { method: 'keys' });
  await expect.poll(() => source.call('INFO', 'errorstats'), { timeout: 20_000 }).toContain('errorstat_ERR');
  await source.call('DEBUG', 'ASM-TRIM-METHOD', 'default', 0);
  await moving;
  expect(await source.call('MGET', ...keys)).toEqual(keys);
});

test("moves the keys of Valkey's other databases", async ({ skip }) => {
  if (cluster.server.name !== 'valkey') skip();
  const several = await startCluster({ primaries: 2, config: { 'cluster-databases': 4 } });
  onTestFinished(() => several.stop());
  const inThird = async (node, ...command) =>
    (await Promise.all([node.call('SELECT', 3), node.call(...command), node.call('SELECT', 0)]))[1];
  await inThird(several.nodes[0], 'SET', TAG, 'v');
  await several.moveSlots([0], several.nodes[1], { method: 'keys' });
  expect(await inThird(several.nodes[1], 'GET', TAG)).toBe('v');
});

test('goes on key by key when Valkey cannot log in for an atomic migration', async ({ skip }) => {
  if (cluster.server.name !== 'valkey') skip();
  const [from, to] = cluster.nodes;
  await from.call('CONFIG', 'SET', 'primaryauth', 'wrong');
  const options = { from: [from.id], to: to.id, slots: 1 };
  const atomic = await admin.planReshard({ ...options, method: 'atomic' });
  await expect(atomic.run()).rejects.toMatchObject({ code: 'MIGRATION_FAILED' });
  const plan = await admin.planReshard(options);
  await plan.run();
  expect(await cluster.ownerOf(plan.moves[0].ranges[0][0])).toBe(to);
});
