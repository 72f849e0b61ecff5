import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { CLEAN, WriteLoad } from '../support/load';
import { numbered, open, shareCluster } from '../support/real-cluster';
import { expectRedisCliToApprove, useCommand } from './command';

/** For a longer hunt: KILL_POINTS=50 KILL_SEED=7. */
const POINTS = Number(process.env.KILL_POINTS ?? 3);
const SEED = Number(process.env.KILL_SEED ?? 1);

const { start, slotwise } = useCommand();
const keys = numbered('kept', 30_000);
let cluster: TestCluster;

shareCluster(
  (started) => {
    cluster = started;
  },
  { nodeTimeoutMs: 5000 },
);

/** Resolves once the plan is out. The command moves slots from the largest primary to the smallest. */
async function startReshard(...flags: unknown[]) {
  const [seed] = cluster.seeds;
  const [to, , from] = (await slotwise('check', seed)).shards.sort((a, b) => a.slots - b.slots);
  const command = start([
    'reshard',
    seed,
    '--from',
    from.id,
    '--to',
    to.id,
    '--slots',
    5000,
    '--yes',
    ...flags,
  ]);
  await once(command.child.stdout, 'data');
  return { ...command, to };
}

test.for(['keys', 'atomic'])(
  'after kill -9 while moving by %s, fix leaves a healthy cluster with every write',
  { timeout: 60_000 + POINTS * 10_000 },
  async (method, { skip }) => {
    if (method === 'atomic' && !cluster.server.atomicMigration) skip();
    const [seed] = cluster.seeds;
    const redis = open(seed, { timeoutMs: 30_000 });
    await redis.mset(new Map(keys.map((key) => [key, key])));
    const load = new WriteLoad(redis, method);
    const statuses = [];
    const delays = fc.noBias(fc.integer({ min: 5, max: method === 'keys' ? 300 : 80 }));
    for (const delayMs of fc.sample(delays, { seed: SEED, numRuns: POINTS })) {
      const { child, ended } = await startReshard('--method', method);
      await sleep(delayMs);
      child.kill('SIGKILL');
      statuses.push((await ended).status);
      expect((await slotwise('fix', seed, '--yes')).conflicts ?? []).toEqual([]);
      await expectRedisCliToApprove(seed);
    }
    expect(statuses).toContain('SIGKILL');
    await slotwise('check', seed);
    expect(await load.audit(cluster)).toEqual(CLEAN);
    expect(load.errors).toEqual([]);
    expect(await redis.mget(keys)).toEqual(keys);
  },
);

test('Ctrl-C stops a paced move with no slot open', async () => {
  const { child, ended, to } = await startReshard('--slots-per-second', 100);
  const slotMap = async () =>
    String(await cluster.nodes.find(({ id }) => id === to.id).call('CLUSTER', 'SLOTS'));
  const before = await slotMap();
  await expect.poll(slotMap, { timeout: 20_000 }).not.toBe(before);
  child.kill('SIGINT');
  expect(await ended).toMatchObject({
    status: 130,
    stderr: expect.stringContaining('Stopped between two steps'),
  });
  const { shards } = await slotwise('check', cluster.seeds[0]);
  const moved = shards.find(({ id }) => id === to.id).slots - to.slots;
  expect(moved).toBeGreaterThan(0);
  expect(moved).toBeLessThan(5000);
});
