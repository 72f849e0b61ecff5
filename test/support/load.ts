import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { SlotwiseError, View } from '../../src';
import type { TestCluster } from '../../src/testing';
import { keysSharingASlot, numbered } from './real-cluster';

/** Each list names the writes that broke a promise, as `key#number`. */
export interface Audit {
  /** Acknowledged, but not on any server. */
  lost: string[];
  doubled: string[];
  reordered: string[];
  /** Rejected as not applied, yet on a server. */
  phantom: string[];
}

export const CLEAN: Audit = { lost: [], doubled: [], reordered: [], phantom: [] };

const BURST_GAP_MS = 20;
const WRITES_IN_A_ROW = 5;
const KEYS_IN_USE = 400;

/**
 * Pushes numbered items onto lists at a steady rate, in unawaited bursts. Each burst writes several times
 * to a key, and new keys keep appearing, since a migrating slot treats absent keys differently.
 */
export class WriteLoad {
  readonly errors: SlotwiseError[] = [];
  issued = 0;
  /** For each key, the outcome of each write, in the order issued. */
  private readonly writes = new Map<string, Promise<string>[]>();
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly redis: View,
    private readonly prefix: string,
    perSecond = 1000,
  ) {
    const start = performance.now();
    this.timer = setInterval(() => {
      while (this.issued < ((performance.now() - start) * perSecond) / 1000) this.writeRow();
    }, BURST_GAP_MS);
  }

  /** Resolves once every write has settled. */
  async stop(): Promise<void> {
    clearInterval(this.timer);
    await Promise.all([...this.writes.values()].flat());
  }

  /** Compares the outcomes with what the servers hold, which it reads without the client. */
  async audit(cluster: TestCluster): Promise<Audit> {
    await this.stop();
    const stored = await this.storedLists(cluster);
    const audit = structuredClone(CLEAN);
    for (const [key, writes] of this.writes) {
      const items = stored.get(key) ?? [];
      for (const [number, outcome] of (await Promise.all(writes)).entries()) {
        const name = `${key}#${number}`;
        const place = items.indexOf(number);
        if (place === -1 && outcome === 'applied') audit.lost.push(name);
        if (place !== -1 && outcome === 'not-applied') audit.phantom.push(name);
        if (place !== items.lastIndexOf(number)) audit.doubled.push(name);
        if ((items[place - 1] ?? -1) > number) audit.reordered.push(name);
      }
    }
    return audit;
  }

  private writeRow(): void {
    const row = this.issued / WRITES_IN_A_ROW;
    const key = `${this.prefix}:${Math.floor(row / 4) + ((row * 7919) % KEYS_IN_USE)}`;
    const writes = this.writes.get(key) ?? [];
    this.writes.set(key, writes);
    const onError = (error: SlotwiseError) => {
      this.errors.push(error);
      return error.outcome;
    };
    for (let i = 0; i < WRITES_IN_A_ROW; i++, this.issued++) {
      writes.push(this.redis.rpush(key, writes.length).then(() => 'applied', onError));
    }
  }

  private async storedLists(cluster: TestCluster): Promise<Map<string, number[]>> {
    const stored = new Map<string, number[]>();
    for (const node of await cluster.primaries()) {
      const keys = (await node.call('KEYS', `${this.prefix}:*`)) as string[];
      const read = async (key: string) => {
        const items = (await node.call('LRANGE', key, 0, -1)) as string[];
        stored.set(key, [...(stored.get(key) ?? []), ...items.map(Number)]);
      };
      await Promise.all(keys.map(read));
    }
    return stored;
  }
}

/** Callers that each `mset` their own keys and `mget` them back: scattered, tagged, and in one slot by chance. */
export class BatchLoad {
  readonly errors: unknown[] = [];
  /** Rounds in which `mget` did not give what `mset` had just written. */
  readonly staleReads: string[] = [];
  rounds = 0;
  private stopped = false;
  private readonly callers: Promise<void>[];

  constructor(
    private readonly redis: View,
    prefix: string,
  ) {
    this.callers = numbered(prefix, 3).map((name, i) => this.run(name, i === 0 ? { ttlMs: 600_000 } : {}));
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all(this.callers);
  }

  private async run(name: string, options: { ttlMs?: number }): Promise<void> {
    const tagged = numbered(name, 10).flatMap((tag) => numbered(`{${tag}:tag}`, 3));
    const keys = [...numbered(name, 40), ...tagged, ...keysSharingASlot(`${name}:chance`, 3)];
    for (let round = 0; !this.stopped; round++, this.rounds++) {
      const entries = new Map(keys.map((key) => [key, `${key}=${round}`]));
      try {
        await this.redis.mset(entries, options);
        const values = await this.redis.mget(keys);
        if (!isDeepStrictEqual(values, [...entries.values()])) this.staleReads.push(`${name}#${round}`);
      } catch (error) {
        this.errors.push(error);
      }
      await sleep(BURST_GAP_MS);
    }
  }
}
