import { now } from '../base/timers';
import type { Node } from '../nodes/node';
import type { Shard } from './topology';

/** Just after a failover, nodes disagree, and a member can drop out of one map and be back in the next. */
const REMEMBERED_MS = 60_000;

/**
 * Gives each node the id of its shard. A shard id passes to a replica that is promoted in its primary's
 * place, and to no other new primary: what it vouches for is one history of the data.
 */
export class ShardIds {
  /** By node id, with the time that a map first left the node out. */
  private readonly members = new Map<string, { shardId: object; leftAt?: number }>();

  trace(shards: Map<Node, Shard>, before: Map<Node, Shard>, ids: Map<Node, string>): void {
    const { members } = this;
    const time = now();
    for (const [id, member] of members) {
      member.leftAt ??= time;
      if (time - member.leftAt > REMEMBERED_MS) members.delete(id);
    }
    const idOf = (node: Node): string => ids.get(node) || node.label;
    const taken = new Set<object>();
    // Where two primaries have the same shard id, it stays with the one that was the primary already.
    const seniorFirst = [...shards.values()].sort(
      (a, b) => Number(before.has(b.primary)) - Number(before.has(a.primary)),
    );
    const shardIds = seniorFirst.map(({ primary }) => {
      const own = members.get(idOf(primary))?.shardId;
      const shardId = own === undefined || taken.has(own) ? {} : own;
      taken.add(shardId);
      return shardId;
    });
    for (const { primary, replicas } of before.values())
      for (const node of [primary, ...replicas]) node.shardId = undefined;
    for (const [index, { primary, replicas }] of seniorFirst.entries()) {
      const shardId = shardIds[index] as object;
      for (const node of [primary, ...replicas]) {
        node.shardId = shardId;
        members.set(idOf(node), { shardId });
      }
    }
  }
}
