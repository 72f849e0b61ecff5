import { expect, onTestFinished } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { record } from './observe';
import { connect } from './real-cluster';

/** A client that fails its test if it loses its connection. */
export async function connectSteadily(cluster: TestCluster, options?) {
  const redis = await connect(cluster, { timeoutMs: 30_000, ...options });
  const downs = record(redis, 'nodeDown');
  onTestFinished(() =>
    expect({ downs, connects: redis.stats().connects }).toEqual({ downs: [], connects: 1 }),
  );
  return redis;
}
