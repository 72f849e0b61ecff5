import { sum } from './balance';
import type { Member } from './member';

/** Bounds how long one batch of our commands keeps a server from its clients. */
const SLOTS_AT_ONCE = 512;
const SAMPLES_PER_SLOT = 5;

async function readKeyspace(member: Member): Promise<{ database: number; keys: number }[]> {
  return Object.entries(await member.fields('INFO', 'keyspace')).flatMap(([name, facts]) =>
    /^db\d+$/.test(name)
      ? { database: Number(name.slice(2)), keys: Number(/keys=(\d+)/.exec(facts)?.[1]) }
      : [],
  );
}

export async function countKeys(member: Member): Promise<number> {
  return sum((await readKeyspace(member)).map(({ keys }) => keys));
}

/** A connection to each database that holds keys. Valkey 9 has several, and a slot spans them all. */
export async function databasesOf(member: Member): Promise<Member[]> {
  const used = (await readKeyspace(member)).map(({ database }) => database);
  return Array.from(new Set([0, ...used]), (database) => member.sibling(database));
}

export async function keysInSlot(member: Member, slot: number, limit: number): Promise<Buffer[]> {
  return (await member.callBuffers('CLUSTER', 'GETKEYSINSLOT', slot, limit)) as Buffer[];
}

export async function countInSlot(member: Member, slot: number): Promise<number> {
  return Number(await member.call('CLUSTER', 'COUNTKEYSINSLOT', slot));
}

/** The mean size of a few keys, times the number of keys. */
export async function estimateBytes(member: Member, slot: number): Promise<number> {
  const [count, keys] = await Promise.all([
    countInSlot(member, slot),
    keysInSlot(member, slot, SAMPLES_PER_SLOT),
  ]);
  const sizes = await Promise.all(keys.map((key) => member.call('MEMORY', 'USAGE', key)));
  return keys.length === 0 ? 0 : (count * sum(sizes.map(Number))) / keys.length;
}

/** Adds a measure up over the databases. Slots that come to 0 are left out. */
export async function measureSlots(
  member: Member,
  slots: readonly number[],
  measure: (database: Member, slot: number) => Promise<number> = countInSlot,
): Promise<Map<number, number>> {
  const totals = new Map<number, number>();
  for (const database of await databasesOf(member)) {
    const add = async (slot: number): Promise<void> => {
      const amount = await measure(database, slot);
      if (amount > 0) totals.set(slot, amount + (totals.get(slot) ?? 0));
    };
    for (let i = 0; i < slots.length; i += SLOTS_AT_ONCE)
      await Promise.all(slots.slice(i, i + SLOTS_AT_ONCE).map(add));
  }
  return totals;
}
