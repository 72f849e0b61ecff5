import { onTestFinished } from 'vitest';
import { type StartOptions, startCluster, type TestCluster, type TestNode } from '../../src/testing';
import { until } from '../support/observe';

/** A cluster that stops when the test ends. */
export async function ownCluster(options: StartOptions): Promise<TestCluster> {
  const cluster = await startCluster(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

export const promotionOf = (replica: TestNode) =>
  until(async () => (await replica.call('ROLE'))[0] === 'master');

/** The time that a condition takes to come true. */
export async function timeUntil(condition: () => unknown): Promise<number> {
  const start = performance.now();
  await until(condition);
  return performance.now() - start;
}
