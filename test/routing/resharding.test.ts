import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { BatchLoad, CLEAN, WriteLoad } from '../support/load';
import { record, until } from '../support/observe';
import { connect, numbered, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

test.for(['keys', 'atomic'] as const)(
  'no error, and no write lost, doubled or reordered, through a rebalance, scale-out and scale-in by %s',
  async (method, { skip }) => {
    if (method === 'atomic' && !cluster.server.atomicMigration) skip();
    const options = { method, pauseMs: 40, slotsPerStep: method === 'keys' ? 256 : 2048 };
    const redis = await connect(cluster, { timeoutMs: 30_000 });
    const redirects = record(redis, 'redirect');
    const writes = new WriteLoad(redis, `list-${method}`);
    const batches = new BatchLoad(redis, `batch-${method}`);
    const stop = async () => void (await Promise.all([writes.stop(), batches.stop()]));
    onTestFinished(stop);
    const underLoad = async (change) => {
      const before = { redirects: redirects.length, rounds: batches.rounds };
      await change();
      await until(() => redirects.length > before.redirects && batches.rounds > before.rounds);
    };

    await until(() => writes.issued >= 300);
    await underLoad(async () => {
      const slots = Array.from({ length: 1500 }, (_, i) => 7000 + i);
      const owner = await cluster.ownerOf(7000);
      await cluster.moveSlots(
        slots,
        cluster.nodes.find((node) => node !== owner),
        options,
      );
      await cluster.rebalance(options);
    });
    await cluster.addNode();
    await underLoad(() => cluster.rebalance(options));
    await underLoad(() => cluster.removeNode(cluster.nodes[0], options));
    await stop();

    expect([...writes.errors, ...batches.errors]).toEqual([]);
    expect(batches.staleReads).toEqual([]);
    expect(await writes.audit(cluster)).toEqual(CLEAN);
    expect(redirects.some(({ kind }) => kind === 'ASK')).toBe(method === 'keys');
    // These reach every slot, so also those that the map still gives to the node which has left.
    expect(await redis.exists(numbered('absent', 200_000))).toBe(0);
    const known = async () => (await redis.nodes()).map(({ id }) => id).sort();
    await expect.poll(known, { timeout: 5000 }).toEqual(cluster.nodes.map(({ id }) => id).sort());
  },
);

test('the audit notices a write that was lost, doubled or reordered', async () => {
  const redis = await connect(cluster);
  const writes = new WriteLoad(redis, 'tampered');
  await until(() => writes.issued >= 15);
  expect(await writes.audit(cluster)).toEqual(CLEAN);

  const key = 'tampered:0';
  await redis.pipeline().lrem(key, 1, 0).rpush(key, 4).lset(key, 0, 2).lset(key, 1, 1).exec();
  expect(await writes.audit(cluster)).toMatchObject({
    lost: [`${key}#0`],
    doubled: [`${key}#4`],
    reordered: [`${key}#1`],
  });
});
