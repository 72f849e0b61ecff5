import { keySlot } from '../../src';
import type { TestCluster, TestNode } from '../../src/testing';

/** The names of the ledgers that a node holds in the key's slot. */
export async function ledgersBeside(key: string, node: TestNode): Promise<string[]> {
  const names = (await node.call('KEYS', 'slotwise:ledger:*')) as string[];
  return names.filter((name) => keySlot(name) === keySlot(key));
}

/** The one ledger in the key's slot, and the node that has it. */
export async function ledgerOf(cluster: TestCluster, key: string) {
  const node = await cluster.ownerOf(key);
  const [name, ...others] = await ledgersBeside(key, node);
  if (name === undefined || others.length > 0)
    throw new Error(`The slot of ${key} has no ledger, or several`);
  return { node, name };
}

export async function onEveryPrimary(cluster: TestCluster, ...command: [string, ...string[]]) {
  await Promise.all((await cluster.primaries()).map((node) => node.call(...command)));
}

export const upTo = (count: number) => Array.from({ length: count }, (_, i) => i + 1);
