import { sum } from '../reshard/balance';
import type { AdminNode } from './admin-node';

/** Bounds how long one batch of our commands keeps a server from its clients. */
const SLOTS_AT_ONCE = 512;
const SAMPLES_PER_SLOT = 5;

async function readKeyspace(node: AdminNode): Promise<{ database: number; keys: number }[]> {
  return Object.entries(await node.fields('INFO', 'keyspace')).flatMap(([name, counts]) =>
    /^db\d+$/.test(name)
      ? { database: Number(name.slice(2)), keys: Number(/keys=(\d+)/.exec(counts)?.[1]) }
      : [],
  );
}

export async function countAllKeys(node: AdminNode): Promise<number> {
  return sum((await readKeyspace(node)).map(({ keys }) => keys));
}

/** A connection to each database that holds keys. Valkey 9 has several, and a slot spans them all. */
export async function databasesOf(node: AdminNode): Promise<AdminNode[]> {
  const used = (await readKeyspace(node)).map(({ database }) => database);
  return Array.from(new Set([0, ...used]), (database) => node.sibling(database));
}

export async function keysInSlot(node: AdminNode, slot: number, limit: number): Promise<Buffer[]> {
  return (await node.callBuffers('CLUSTER', 'GETKEYSINSLOT', slot, limit)) as Buffer[];
}

export async function countInSlot(node: AdminNode, slot: number): Promise<number> {
  return Number(await node.call('CLUSTER', 'COUNTKEYSINSLOT', slot));
}

/** The mean size of a few keys, times the number of keys. */
export async function estimateBytes(node: AdminNode, slot: number): Promise<number> {
  const [count, keys] = await Promise.all([
    countInSlot(node, slot),
    keysInSlot(node, slot, SAMPLES_PER_SLOT),
  ]);
  const sizes = await Promise.all(keys.map((key) => node.call('MEMORY', 'USAGE', key)));
  return keys.length === 0 ? 0 : (count * sum(sizes.map(Number))) / keys.length;
}

/** Adds a measure up over the databases. Slots that come to 0 are left out. */
export async function measureSlots(
  node: AdminNode,
  slots: readonly number[],
  measure: (database: AdminNode, slot: number) => Promise<number> = countInSlot,
): Promise<Map<number, number>> {
  const totals = new Map<number, number>();
  for (const database of await databasesOf(node)) {
    const add = async (slot: number): Promise<void> => {
      const amount = await measure(database, slot);
      if (amount > 0) totals.set(slot, amount + (totals.get(slot) ?? 0));
    };
    for (let i = 0; i < slots.length; i += SLOTS_AT_ONCE)
      await Promise.all(slots.slice(i, i + SLOTS_AT_ONCE).map(add));
  }
  return totals;
}
