import type { TestCluster } from '../../src/testing';

/** By key. The nth write to a key pushes the number n, so a list is a record of what really ran. */
export type Lists = Map<string, number[]>;

/** Each list names the writes that broke a promise, as `key#number`. */
export interface Audit {
  /** Acknowledged, but not on any server. */
  lost: string[];
  doubled: string[];
  /** Stored right after a write that was issued later. */
  reordered: string[];
  /** Rejected as not applied, yet on a server. */
  phantom: string[];
}

export const CLEAN: Audit = { lost: [], doubled: [], reordered: [], phantom: [] };

export const writeName = (key: string, number: number | string): string => `${key}#${number}`;

/** Asks each primary directly, so that no client's routing vouches for itself. */
export async function readLists(cluster: TestCluster, prefix: string): Promise<Lists> {
  const stored: Lists = new Map();
  for (const node of await cluster.primaries()) {
    const keys = (await node.call('KEYS', `${prefix}:*`)) as string[];
    const read = async (key: string): Promise<void> => {
      const items = (await node.call('LRANGE', key, 0, -1)) as string[];
      stored.set(key, [...(stored.get(key) ?? []), ...items.map(Number)]);
    };
    await Promise.all(keys.map(read));
  }
  return stored;
}

/** `outcomes` holds, for each key, what the client said of each write, in the order issued. */
export function auditLists(outcomes: Map<string, (string | undefined)[]>, stored: Lists): Audit {
  const audit = structuredClone(CLEAN);
  for (const [key, said] of outcomes) {
    const items = stored.get(key) ?? [];
    for (const [number, outcome] of said.entries()) {
      const name = writeName(key, number);
      const place = items.indexOf(number);
      if (place === -1 && outcome === 'applied') audit.lost.push(name);
      if (place !== -1 && outcome === 'not-applied') audit.phantom.push(name);
      if (place !== items.lastIndexOf(number)) audit.doubled.push(name);
      if ((items[place - 1] ?? -1) > number) audit.reordered.push(name);
    }
  }
  return audit;
}
