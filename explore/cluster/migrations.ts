// Migrations that go on through other faults. `cluster.moveSlots` would wait for a healthy cluster, or give up.
import { setTimeout as sleep } from 'node:timers/promises';
import { keySlot } from '../../src';
import type { TestNode } from '../../src/testing';
import { keysOf } from '../keys';
import type { Fault } from '../plan';
import { Random } from '../random';
import { type Stage, until } from './stage';

const MIGRATE_TIMEOUT_MS = 1000;
const RETRY_MS = 300;
/** About how many keys a tag has. */
const KEYS_IN_SLOT = 10;

/** One tag's slot, on its way to the next shard. Each step goes to whichever nodes are the primaries by then. */
class Migration {
  readonly slot: number;
  readonly nodes: TestNode[];
  private readonly from: TestNode[];
  private readonly to: TestNode[];

  constructor(
    private readonly stage: Stage,
    private readonly tag: string,
  ) {
    this.slot = keySlot(tag);
    this.from = stage.shardOf(tag);
    this.to = stage.shardOf(tag, 1);
    this.nodes = [...this.from, ...this.to];
  }

  get source(): TestNode {
    return this.stage.rolesIn(this.from).primary;
  }

  get target(): TestNode {
    return this.stage.rolesIn(this.to).primary;
  }

  get hasArrived(): boolean {
    return this.stage.shardOf(this.tag) === this.to;
  }

  /** Whether both primaries are up, and agree on the slot's owner. */
  get canStep(): boolean {
    return this.stage.observer.isSettled(this.tag, [this.source.address, this.target.address]);
  }

  async open(): Promise<void> {
    await this.target.call('CLUSTER', 'SETSLOT', this.slot, 'IMPORTING', this.source.id);
    await this.source.call('CLUSTER', 'SETSLOT', this.slot, 'MIGRATING', this.target.id);
  }

  async move(keys: string[]): Promise<void> {
    const { host, port } = this.stage.direct(this.target);
    await this.source.call('MIGRATE', host, port, '', 0, MIGRATE_TIMEOUT_MS, 'REPLACE', 'KEYS', ...keys);
  }

  /** Starts over until it holds, since a promoted replica may know nothing of the earlier steps. */
  async finish(): Promise<void> {
    await until('a migration to end', async () => {
      if (!this.stage.observer.isSettled(this.tag)) return false;
      const isHandedOver = await succeeds(this.handOver());
      await sleep(RETRY_MS);
      return isHandedOver && this.hasArrived;
    });
  }

  private async handOver(): Promise<void> {
    if (!this.hasArrived) {
      await this.open();
      for (let keys = await this.keysLeft(); keys.length > 0; keys = await this.keysLeft())
        await this.move(keys);
    }
    for (const node of [this.target, this.source])
      await node.call('CLUSTER', 'SETSLOT', this.slot, 'NODE', this.target.id);
  }

  private keysLeft(): Promise<string[]> {
    return this.source.call('CLUSTER', 'GETKEYSINSLOT', this.slot, 100) as Promise<string[]>;
  }
}

export const succeeds = (work: Promise<unknown>): Promise<boolean> =>
  work.then(
    () => true,
    () => false,
  );

/** Two at once can raise conflicting epochs. */
function alone(stage: Stage, tag: string, work: (migration: Migration) => Promise<void>): Promise<void> {
  return stage.exclusively(Migration, async () => {
    const migration = new Migration(stage, tag);
    if (migration.canStep) await work(migration);
  });
}

/** Moves about half of the keys, holds the slot like that, and then moves the rest. */
export function migrateByKeys(stage: Stage, { tag, atMs, forMs }: Fault): Promise<void> {
  const random = new Random(`migration ${atMs}`);
  const keys = keysOf(tag);
  const moved = Object.values(keys).filter(() => random.oneIn(2));
  const stayed = [keys.log, keys.constant, keys.hash, keys.blob].filter((key) => !moved.includes(key));
  return alone(stage, tag, async (migration) => {
    const hold = async (): Promise<void> => {
      await succeeds(migration.open().then(() => migration.move(moved)));
      await sleep(forMs);
      await until('the cluster to agree', () => stage.observer.isSettled(tag));
    };
    await stage.during('migrating', migration.nodes, hold, { tag, stayed });
    await stage.during('migrating', migration.nodes, () => migration.finish(), { tag });
  });
}

/** Slows the snapshot so that other faults can meet it, and cancels a job that they have left hanging. */
export function migrateAtomically(stage: Stage, fault: Fault): Promise<void> {
  const { name, atomicMigration } = stage.cluster.server;
  const { tag, forMs } = fault;
  if (!atomicMigration) return migrateByKeys(stage, { ...fault, forMs: 0 });
  return alone(stage, tag, async (migration) => {
    const { source, target, slot, nodes } = migration;
    const delayKeys = (ms: number) =>
      source.call('CONFIG', 'SET', 'rdb-key-save-delay', Math.round(ms * 1000));
    const start = () =>
      name === 'redis'
        ? target.call('CLUSTER', 'MIGRATION', 'IMPORT', slot, slot)
        : source.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', slot, slot, 'NODE', target.id);
    const cancel = name === 'redis' ? ['MIGRATION', 'CANCEL', 'ALL'] : ['CANCELSLOTMIGRATIONS'];
    const run = async (): Promise<void> => {
      if (await succeeds(delayKeys(forMs / 2 / KEYS_IN_SLOT).then(start)))
        await succeeds(until('the handover', () => migration.hasArrived, forMs + MIGRATE_TIMEOUT_MS));
      await until('the cluster to agree', () => stage.observer.isSettled(tag));
      await Promise.allSettled([delayKeys(0), ...nodes.map((node) => node.call('CLUSTER', ...cancel))]);
    };
    await stage.during('handover', nodes, run, { tag });
  });
}
