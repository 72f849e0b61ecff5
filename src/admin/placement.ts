import { sum } from './balance';

interface Placement<Node> {
  primary: Node;
  replicas: Node[];
}

/** Spreads the primaries over the hosts, and keeps replicas off their primary's host where it can. */
export function placeReplicas<Node>(
  nodes: readonly Node[],
  primaries: number,
  hostOf: (node: Node) => string,
): Placement<Node>[] {
  const sharing = (node: Node, others: readonly Node[]): number =>
    others.filter((other) => hostOf(other) === hostOf(node)).length;
  const turnOf = new Map(nodes.map((node, i) => [node, sharing(node, nodes.slice(0, i))]));
  const spare = nodes.toSorted((a, b) => (turnOf.get(a) as number) - (turnOf.get(b) as number));
  const leaders = spare.splice(0, primaries);
  const shards = leaders.map((primary, i) => ({
    primary,
    replicas: spare.filter((_, j) => j % primaries === i),
  }));

  // Sharing a host with the primary is worse than any amount of sharing one with other replicas.
  const cost = ({ primary, replicas }: Placement<Node>): number =>
    sharing(primary, replicas) * nodes.length ** 2 +
    sum(replicas.map((replica) => sharing(replica, replicas)));
  const seats = shards.flatMap((shard) => shard.replicas.map((_, index) => ({ shard, index })));
  type Seat = (typeof seats)[number];
  const swap = ({ shard: a, index: i }: Seat, { shard: b, index: j }: Seat): void => {
    [a.replicas[i], b.replicas[j]] = [b.replicas[j] as Node, a.replicas[i] as Node];
  };
  for (let improved = true; improved; ) {
    improved = false;
    for (const a of seats) {
      for (const b of seats) {
        const before = cost(a.shard) + cost(b.shard);
        swap(a, b);
        if (cost(a.shard) + cost(b.shard) < before) improved = true;
        else swap(a, b);
      }
    }
  }
  return shards;
}
