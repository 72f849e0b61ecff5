// Compiles with no library installed but slotwise.
import { type Batch, Cluster, type SlotwiseError, type View, type Watched } from 'slotwise';
import { Admin } from 'slotwise/admin';
import { Cluster as IoredisCluster, type Node, type Pipeline } from 'slotwise/ioredis';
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

export class Visits extends Cluster {
  constructor(seed: string) {
    super(seed, { keyPrefix: 'visits:' });
  }

  binary(): View<true> {
    return this.with({ buffers: true });
  }

  count(tx: Watched): Batch<false, false, [number]> {
    return tx.multi().incr('all');
  }

  override async close(): Promise<void> {
    await super.close({ timeoutMs: this.stats().queuedCommands });
  }
}

export class Legacy extends IoredisCluster {
  fields(): AsyncIterable<string[]> {
    return this.hscanStream('hash', { count: 10 });
  }

  reads(node: Node): Pipeline {
    return node.pipeline().get('key');
  }
}
