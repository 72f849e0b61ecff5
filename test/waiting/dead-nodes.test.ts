import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import { startCluster } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import { connect, endsOfAMove, numbered } from '../support/real-cluster';

test('calls that wait for a lease go to the successor of a killed primary', async () => {
  await using cluster = await startCluster({ replicas: 1, nodeTimeoutMs: 1000 });
  const redis = await connect(cluster, { timeoutMs: 30_000 });
  let onKilled: () => void;
  const killed = new Promise<void>((resolve) => (onKilled = resolve));
  let begun = 0;
  const calls = numbered('{shard}', 300).map((key) =>
    redis.watch(key, async (tx) => {
      begun++;
      await killed;
      await tx.get(key);
      return tx.multi().incr(key).exec();
    }),
  );
  await until(() => begun === 64);
  await cluster.kill(await cluster.ownerOf('shard'));
  onKilled();
  expect(await Promise.all(calls)).toEqual(calls.map(() => [1]));
});

test("a migration's dead target holds up only the keys that have moved", async () => {
  await using cluster = await startCluster({ primaries: 2, nodeTimeoutMs: 600_000 });
  const redis = await connect(cluster);
  const [moved, left] = numbered('{slot}', 2);
  await redis.mset(moved, 'there', left, 'here');
  const { target } = await endsOfAMove(cluster, moved);
  await cluster.holdSlot(keySlot(moved), target, { move: [moved] });
  await cluster.kill(target);
  const stuck = failureOf(redis.with({ timeoutMs: 3000 }).incr(moved));
  for (let i = 0; i < 200; i++) expect(await redis.with({ timeoutMs: 1000 }).get(left)).toBe('here');
  expect(await stuck).toMatchObject({
    outcome: 'not-applied',
    message: expect.stringContaining(target.address),
  });
});
