import { noticeCloses } from './flow';
import type { PartitionOptions } from './options';

export interface Partition {
  /** Ends this partition and no other. May be called twice. */
  heal(): Promise<void>;
}

/** A node, as the network knows it. */
export interface Member {
  readonly id: string;
  readonly pid: number;
  /** Called when a partition has begun or ended. */
  refreshConnections(): void;
}

type Group = ReadonlySet<Member>;

/** Who cannot reach whom in one cluster. */
export class Partitions {
  readonly members = new Set<Member>();
  private readonly fromPeers = new Set<Group>();
  private readonly fromClients = new Set<Group>();

  add(nodes: readonly Member[], from: PartitionOptions['from'] = 'all'): Partition {
    const group = new Set(nodes);
    if (from !== 'clients') this.fromPeers.add(group);
    if (from !== 'peers') this.fromClients.add(group);
    this.announce();
    return {
      heal: async () => {
        await noticeCloses();
        this.fromPeers.delete(group);
        this.fromClients.delete(group);
        this.announce();
      },
    };
  }

  /** The caller's node is costly to learn, so it is read only if there is a partition. */
  separates(node: Member, caller: { readonly isPeer: boolean; readonly node: Member | undefined }): boolean {
    if (this.fromPeers.size === 0 && this.fromClients.size === 0) return false;
    if (!caller.isPeer) return Array.from(this.fromClients).some((group) => group.has(node));
    return this.fromPeers.size > 0 && caller.node !== undefined && !this.areTogether(node, caller.node);
  }

  /** Of the sets of nodes that reach each other, the one that the fewest partitions name, and then the largest. */
  mainSide<Node extends Member>(nodes: readonly Node[]): Node[] {
    const timesNamed = (node: Node): number =>
      Array.from(this.fromPeers).filter((group) => group.has(node)).length;
    const sides = nodes.map((node) => ({
      named: timesNamed(node),
      side: nodes.filter((other) => this.areTogether(node, other)),
    }));
    return sides.sort((a, b) => a.named - b.named || b.side.length - a.side.length)[0]?.side ?? [];
  }

  private areTogether(a: Member, b: Member): boolean {
    return Array.from(this.fromPeers).every((group) => group.has(a) === group.has(b));
  }

  private announce(): void {
    for (const member of this.members) member.refreshConnections();
  }
}
