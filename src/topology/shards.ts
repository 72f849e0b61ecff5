import type { Node } from '../nodes/node';

export interface Shard {
  readonly primary: Node;
  readonly replicas: readonly Node[];
  readonly slots: [first: number, last: number][];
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
