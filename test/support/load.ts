import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { type Audit, auditLists, readLists } from '../../bench/faults/audit';
import type { SlotwiseError, View } from '../../src';
import type { TestCluster } from '../../src/testing';
import { keysSharingASlot, numbered } from './real-cluster';

export { CLEAN } from '../../bench/faults/audit';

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
    const outcomes = new Map<string, string[]>();
    for (const [key, writes] of this.writes) outcomes.set(key, await Promise.all(writes));
    return auditLists(outcomes, await readLists(cluster, this.prefix));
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
