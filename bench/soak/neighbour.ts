import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster } from '../../src';
import type { TestCluster } from '../../src/testing';
import { now } from '../faults/writes';
import type { ClientProcess } from './client-process';
import { CACHED_KEYS, CHANNELS, MATCHED_CHANNELS, SHARDED_CHANNELS } from './terms';

const WRITE_GAP_MS = 25;
/** The cache's promise: a change shows within a second, at worst. */
const STALE_MS = 1200;
const SILENT_MS = 3000;

/** Another client, which changes the cached keys and publishes, and then looks at what the soaked one made of it. */
export class Neighbour {
  private readonly redis: Cluster;
  private readonly channels: string[];
  private turn = 0;

  constructor(
    private readonly cluster: TestCluster,
    hasShardedChannels: boolean,
  ) {
    this.redis = new Cluster(cluster.seeds, { idempotent: true });
    this.channels = [...CHANNELS, ...MATCHED_CHANNELS, ...(hasShardedChannels ? SHARDED_CHANNELS : [])];
  }

  /** Each key changes only every few seconds, so a later change is unlikely to cover up one that was missed. */
  async writeDuring(fault: Promise<unknown>): Promise<void> {
    const writes: Promise<unknown>[] = [];
    const timer = setInterval(() => {
      const turn = this.turn++;
      const key = CACHED_KEYS[turn % CACHED_KEYS.length] as string;
      const channel = this.channels[turn % this.channels.length] as string;
      writes.push(Promise.allSettled([this.redis.set(key, now()), this.publish(channel)]));
    }, WRITE_GAP_MS);
    await fault.finally(() => clearInterval(timer));
    await Promise.all(writes);
  }

  /** The cached keys that differ from their primary's copy, and how many were read from memory. */
  async findStale(client: ClientProcess): Promise<{ stale: string[]; hits: number }> {
    await sleep(STALE_MS);
    const { values, hits } = await client.ask('cache');
    const stored = new Map<string, unknown>();
    for (const node of await this.cluster.primaries()) {
      const keys = (await node.call('KEYS', 'cached:*')) as string[];
      await Promise.all(keys.map(async (key) => stored.set(key, await node.call('GET', key))));
    }
    return { stale: CACHED_KEYS.filter((key, i) => values[i] !== (stored.get(key) ?? null)), hits };
  }

  /** The channels on which the client hears nothing that is published from now on. */
  async findSilent(client: ClientProcess): Promise<string[]> {
    const start = now();
    let silent = this.channels;
    while (silent.length > 0 && now() - start < SILENT_MS) {
      await Promise.all(silent.map((channel) => this.publish(channel)));
      await sleep(100);
      const heard = await client.ask('heard');
      silent = silent.filter((channel) => (heard[channel] ?? 0) < start);
    }
    return silent;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.redis.close({ timeoutMs: 0 });
  }

  private publish(channel: string): Promise<number> {
    return this.redis[SHARDED_CHANNELS.includes(channel) ? 'spublish' : 'publish'](channel, now());
  }
}
