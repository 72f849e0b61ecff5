import { expect, onTestFinished } from 'vitest';
import type { ClusterOptions } from '../../src';
import type { TestCluster, TestNode } from '../../src/testing';
import { until } from '../support/observe';
import { connect, infoCount } from '../support/real-cluster';

/** A client with one lease for each node. The test fails if it ends with the lease for this key still out. */
export async function connectWithOneLease(cluster: TestCluster, key: string, options?: ClusterOptions) {
  const redis = await connect(cluster, { pool: { max: 1 }, ...options });
  onTestFinished(async () => {
    const plain = redis.with({ exactlyOnce: false, timeoutMs: 5000 });
    expect(await plain.watch(`{${key}}:probe`, (tx) => tx.multi().echo('free').exec())).toEqual(['free']);
  });
  return redis;
}

export const untilBlockedOn = (node: TestNode, count = 1) =>
  until(async () => (await infoCount(node, 'blocked_clients:')) === count);
