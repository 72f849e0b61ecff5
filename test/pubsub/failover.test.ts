import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { endsOfAMove, shareCluster } from '../support/real-cluster';
import { listenEveryWay, NOTIFYING } from './listening';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { replicas: 1, proxy: true, config: NOTIFYING });

async function listenAt(tag: string) {
  const { source: node, target: bystander } = await endsOfAMove(cluster, tag);
  return { node, ...(await listenEveryWay(cluster, tag, bystander)) };
}

test('with replicas and no fault, each message comes once and no gap is reported', async () => {
  const { expectRecovery, withGaps } = await listenAt('a');
  await expectRecovery();
  expect(withGaps()).toEqual([]);
});

test('delivery resumes after the connections are cut', async () => {
  const { node, expectRecovery, withGaps } = await listenAt('a');
  await cluster.cutConnections(node);
  await expectRecovery();
  expect(withGaps().length).toBeGreaterThanOrEqual(5);
});

test('delivery resumes after the sockets go silent', async () => {
  const { node, expectRecovery, withGaps } = await listenAt('a');
  await cluster.silenceConnections(node);
  await expectRecovery();
  expect(withGaps().length).toBeGreaterThanOrEqual(5);
});

// The tags a, b and c are in three shards, so no shard waits out the pause between two elections.
test('delivery resumes after a planned failover', async () => {
  const { node, expectRecovery } = await listenAt('a');
  await cluster.failover((await cluster.replicasOf(node))[0]);
  await expectRecovery();
});

test('delivery resumes after a primary freezes, and its return brings nothing twice', async () => {
  const { node, flowing, expectRecovery } = await listenAt('b');
  await cluster.freeze(node);
  onTestFinished(() => cluster.thaw(node));
  await cluster.healthy();
  await flowing();
  await cluster.thaw(node);
  await cluster.healthy();
  await expectRecovery();
});

test('delivery resumes after a primary is killed', async () => {
  const { node, expectRecovery } = await listenAt('c');
  await cluster.kill(node);
  await cluster.healthy();
  await expectRecovery();
});
