import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { BatchLoad, CLEAN } from '../support/load';
import { record, until } from '../support/observe';
import { connect, infoCount, SPIN, shareCluster } from '../support/real-cluster';
import { carryOn, shardOf, startWrites } from './under-load';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { replicas: 1, nodeTimeoutMs: 5000 });

/** Redis 6.2.6 keeps the old primary's writers paused for 10 s after a planned failover. */
const PATIENT = { timeoutMs: 30_000 };

test('a planned failover raises no error, and a blocked command follows it', async () => {
  const redis = await connect(cluster, PATIENT);
  const { primary, replica } = await shardOf(cluster, 'jobs');
  const writes = await startWrites(redis, 'planned');
  const batches = new BatchLoad(redis, 'batch');
  onTestFinished(() => batches.stop());
  const job = redis.blpop('jobs', 0);
  await until(() => infoCount(primary, 'blocked_clients:'));

  await cluster.failover(replica);
  await redis.rpush('jobs', 'one');
  expect(await job).toEqual(['jobs', 'one']);
  await carryOn(writes);
  await batches.stop();
  expect(await writes.audit(cluster)).toEqual(CLEAN);
  expect([...writes.errors, ...batches.errors, ...batches.staleReads]).toEqual([]);
});

test('so does one that pauses its primary for over a second', async () => {
  const redis = await connect(cluster, PATIENT);
  const { primary, replica } = await shardOf(cluster, 'b');
  const voters = (await cluster.primaries()).filter((node) => node !== primary);
  const downs = record(redis, 'nodeDown');
  const writes = await startWrites(redis, 'paused');

  // The election cannot end while the other primaries are frozen.
  await Promise.all(voters.map((node) => cluster.freeze(node)));
  await replica.call('CLUSTER', 'FAILOVER');
  await until(() => !redis.stats().nodes[primary.address].connected);
  await sleep(1000);
  await Promise.all(voters.map((node) => cluster.thaw(node)));
  await until(async () => (await cluster.ownerOf('b')) === replica);
  await carryOn(writes);
  await cluster.healthy();
  expect(await writes.audit(cluster)).toEqual(CLEAN);
  expect([...writes.errors, ...downs]).toEqual([]);
});

test('a slow command on a replica is not taken for a replaced node', async () => {
  const redis = await connect(cluster, PATIENT);
  const [replica] = await redis.nodes('replica');
  expect(await replica.call('EVAL', SPIN, 0, 1500)).toBe(1);
});
