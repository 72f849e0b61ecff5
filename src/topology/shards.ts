import type { Node } from '../nodes/node';
import type { Member, SlotRange } from './slot-map';

export interface Shard {
  readonly primary: Node;
  readonly replicas: readonly Node[];
  readonly slots: [first: number, last: number][];
  /** Which replica's turn it is to be read. */
  turn: number;
}

/** Groups the ranges of a map by primary. `toNode` gives nothing for a node that cannot be reached. */
export function groupShards(
  ranges: readonly SlotRange[],
  toNode: (member: Member) => Node | undefined,
): Map<Node, Shard> {
  const shards = new Map<Node, Shard>();
  for (const range of ranges) {
    const primary = toNode(range.primary);
    if (primary === undefined) continue;
    const shard = shards.get(primary) ?? {
      primary,
      replicas: range.replicas.flatMap((replica) => toNode(replica) ?? []),
      slots: [],
      turn: 0,
    };
    shards.set(primary, shard);
    shard.slots.push([range.first, range.last]);
  }
  return shards;
}

/** The labels of nodes, in an order that does not depend on who was asked. */
export function labels(nodes: readonly Node[]): string[] {
  return nodes.map(({ label }) => label).sort();
}
