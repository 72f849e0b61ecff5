import type { TestCluster, TestNode } from '../../src/testing';

export async function ledgersOn(...nodes: Pick<TestNode, 'call'>[]): Promise<string[]> {
  return (await Promise.all(nodes.map((node) => node.call('KEYS', 'slotwise:ledger:*')))).flat() as string[];
}

/** The one ledger on the key's primary, and that node. */
export async function ledgerOf(cluster: TestCluster, key: string) {
  const node = await cluster.ownerOf(key);
  const [name, ...others] = await ledgersOn(node);
  if (name === undefined || others.length > 0)
    throw new Error(`The primary of ${key} has no ledger, or several`);
  return { node, name };
}

export async function onEveryPrimary(cluster: TestCluster, ...command: [string, ...string[]]) {
  await Promise.all((await cluster.primaries()).map((node) => node.call(...command)));
}

export const upTo = (count: number) => Array.from({ length: count }, (_, i) => i + 1);
