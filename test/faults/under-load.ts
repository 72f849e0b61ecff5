import { onTestFinished } from 'vitest';
import type { View } from '../../src';
import type { TestCluster } from '../../src/testing';
import { WriteLoad } from '../support/load';
import { until } from '../support/observe';

/** A steady load that is under way, and stops when the test ends. */
export async function startWrites(redis: View, prefix: string): Promise<WriteLoad> {
  const writes = new WriteLoad(redis, prefix, 500);
  onTestFinished(() => writes.stop());
  await carryOn(writes);
  return writes;
}

/** Waits until enough new writes have been issued to reach every shard. */
export async function carryOn(writes: WriteLoad): Promise<void> {
  const { issued } = writes;
  await until(() => writes.issued >= issued + 150);
}

export async function shardOf(cluster: TestCluster, key: string) {
  const primary = await cluster.ownerOf(key);
  const [replica] = await cluster.replicasOf(primary);
  return { primary, replica };
}
