// Compiles with no library installed but slotwise.
import { Cluster, type SlotwiseError } from 'slotwise';
import { Admin } from 'slotwise/admin';
import { Cluster as IoredisCluster } from 'slotwise/ioredis';
import { KeyvRedis } from 'slotwise/keyv';
import { startCluster } from 'slotwise/testing';

export async function use(): Promise<unknown[]> {
  const { seeds } = await startCluster();
  const redis = new Cluster(seeds);
  const bytes: Buffer | null = await redis.with({ buffers: true }).get('key');
  // @ts-expect-error: a reply has a type, and it is not `any`
  const error: SlotwiseError = await redis.get('key');
  return [bytes, error, new Admin(seeds), new IoredisCluster(seeds), new KeyvRedis(redis)];
}
