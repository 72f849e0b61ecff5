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

/**
 * Gives each node the mark of its shard. A mark passes to a replica that is promoted in its primary's
 * place, and to no other new primary: what it vouches for is one history of the data.
 */
export function traceShards(shards: Map<Node, Shard>, before: Map<Node, Shard>): void {
  const predecessors = new Map<Node, Node>();
  for (const { primary, replicas } of before.values()) {
    for (const node of [primary, ...replicas]) predecessors.set(node, primary);
  }
  const marks = [...shards.keys()].map((primary) => {
    const predecessor = predecessors.get(primary);
    const succeeds = predecessor === primary || (predecessor !== undefined && !shards.has(predecessor));
    return (succeeds && primary.shard) || {};
  });
  for (const node of predecessors.keys()) node.shard = undefined;
  for (const [index, { primary, replicas }] of [...shards.values()].entries()) {
    for (const node of [primary, ...replicas]) node.shard = marks[index];
  }
}
