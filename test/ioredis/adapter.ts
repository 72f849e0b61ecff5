import { expect, onTestFinished } from 'vitest';
import { Cluster, type ClusterOptions } from '../../src/adapters/ioredis';
import type { TestCluster } from '../../src/testing';

export const startupNodes = (cluster: TestCluster) => cluster.nodes.map(({ host, port }) => ({ host, port }));

/** A client that ends with the test. */
export function adapt(cluster: TestCluster, options?: ClusterOptions) {
  const redis = new Cluster(startupNodes(cluster), options);
  onTestFinished(() => redis.disconnect());
  // BullMQ dials the default port if it is handed something without these.
  for (const method of ['connect', 'disconnect', 'duplicate', 'defineCommand'])
    expect(redis[method]).toBeTypeOf('function');
  return redis;
}

export async function connected(cluster: TestCluster, options?: ClusterOptions) {
  const redis = adapt(cluster, { ...options, lazyConnect: true });
  await redis.connect();
  return redis;
}

/** As `once`, which would reject on an `error` event. */
export const next = (emitter, event: string) => new Promise((resolve) => emitter.once(event, resolve));
