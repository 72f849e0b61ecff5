import type { Node } from '../nodes/node';
import type { Member, ServedRange } from './cluster-slots';

/** What a server calls itself. A proxy may make up other ids for its map, or give none. */
const NODE_ID = /^[0-9a-f]{40}$/;

/** Who is in the cluster, by the ids in its slot map, and how much of that another map has. */
export class Membership {
  /** Whether a server can be asked which of them it is. */
  readonly isVerifiable: boolean;
  /** For each id, that of its shard's primary. */
  private readonly primaries = new Map<string, string>();
  private readonly idsByNode = new Map<Node, Set<string>>();
  private readonly shardCount: number;

  constructor(ranges: readonly ServedRange[] = [], nodes: ReadonlyMap<Member, Node> = new Map()) {
    const serving = new Set<Node | undefined>(ranges.map(({ primary }) => nodes.get(primary)));
    const enrol = (member: Member, primary: Member): void => {
      const node = nodes.get(member);
      if (member.id) this.primaries.set(member.id, primary.id);
      if (node && (member === primary || !serving.has(node)))
        this.idsByNode.set(node, (this.idsByNode.get(node) ?? new Set<string>()).add(member.id));
    };
    for (const { primary, replicas } of ranges) {
      enrol(primary, primary);
      for (const replica of replicas) enrol(replica, primary);
    }
    const ids = [...this.primaries.keys()];
    this.shardCount = new Set(this.primaries.values()).size;
    this.isVerifiable = ids.length > 0 && ids.every((id) => NODE_ID.test(id));
  }

  has(id: string): boolean {
    return this.primaries.has(id);
  }

  /** The id of the primary of this node's shard, which may be its own. */
  primaryOf(id: string): string | undefined {
    return this.primaries.get(id);
  }

  /** Whom a node's address should lead to. One address may stand for several, and then the primaries count. */
  idsAt(node: Node): ReadonlySet<string> | undefined {
    return this.idsByNode.get(node);
  }

  /**
   * Whether a map is plainly this cluster's. One node in common is not enough, since a node that is
   * removed takes its id to the next cluster that it joins.
   */
  recognises(ranges: readonly ServedRange[]): boolean {
    const { primaries } = this;
    if (primaries.size === 0) return true;
    const { known, unknown } = this.compare(ranges);
    const shards = new Set(known.map((id) => primaries.get(id)));
    return known.length * 2 > primaries.size || (shards.size * 2 > this.shardCount && known.length > unknown);
  }

  /** Higher for the map with more of these primaries, then more of these nodes, then fewer others. */
  likeness(ranges: readonly ServedRange[]): number {
    const { known, unknown } = this.compare(ranges);
    const primaries = known.filter((id) => this.primaries.get(id) === id);
    return primaries.length * this.primaries.size + known.length + 1 / (2 + unknown);
  }

  private compare(ranges: readonly ServedRange[]): { known: string[]; unknown: number } {
    const ids = idsIn(ranges);
    const known = [...ids].filter((id) => this.has(id));
    return { known, unknown: ids.size - known.length };
  }
}

export function idsIn(ranges: readonly ServedRange[]): Set<string> {
  const ids = new Set<string>();
  for (const { primary, replicas } of ranges) {
    ids.add(primary.id);
    for (const { id } of replicas) ids.add(id);
  }
  return ids;
}
