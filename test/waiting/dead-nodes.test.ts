import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import { startCluster } from '../../src/testing';
import { failureOf, record, until } from '../support/observe';
import { connect, endsOfAMove, numbered, ownCluster } from '../support/real-cluster';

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

test('a watch that is refused gives its lease back, so that a connection which then dies leaves it room', async () => {
  const cluster = await ownCluster({ primaries: 1 });
  const [node] = cluster.nodes;
  const redis = await connect(cluster, { pool: { max: 1 } });
  const retries = record(redis, 'retry');
  await node.call('CLUSTER', 'DELSLOTS', 0);
  await until(async () => String(await node.call('CLUSTER', 'INFO')).includes('cluster_state:fail'));
  const watched = redis.watch('k', (tx) => tx.multi().incr('k').exec());
  await until(() => retries.length > 5);
  await node.call('CLIENT', 'KILL', 'USER', 'default');
  await node.call('CLUSTER', 'ADDSLOTS', 0);
  expect(await watched).toEqual([1]);
});
