import { clearTimeout, now, setImmediate, setTimeout } from '../base/timers';
import type { Node } from '../nodes/node';
import type { Topology } from '../topology/topology';
import type { Backlog } from './backlog';
import { NO_SLOT, Request } from './request';
import type { Wait } from './wait';

/** Just after a failover, a map from a node that has yet to hear of it can bring the old primary back. */
const SETTLING_MS = 1000;

/**
 * Turns away the calls that will not wait out an outage, and keeps looking for what they needed. It acts on the next
 * turn of the event loop, so that a caller who tries again at once cannot keep the client from its sockets.
 */
export class FailFast {
  /**
   * The nodes that calls were turned away from, each with the time that it was last seen to have slots. They are
   * dialled, and their successors sought, as if calls waited.
   */
  private readonly missed = new Map<Node, number>();
  /** Likewise, a slot that has no owner. */
  private missedSlot: number | undefined = undefined;
  private isDue = false;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly topology: Topology,
    private readonly waiters: Backlog['impatient'],
    private readonly destinationOf: (request: Request) => Node | undefined,
  ) {}

  /** Whether this node or, with none named, any node or owner is missed. */
  misses(node?: Node): boolean {
    return node ? this.missed.has(node) : this.missed.size > 0 || this.missedSlot !== undefined;
  }

  /** A call could not be sent or was refused, or a node or the map has changed. */
  review(): void {
    if (this.isDue || (this.waiters.size === 0 && !this.misses())) return;
    this.isDue = true;
    setImmediate(() => {
      this.isDue = false;
      this.turnAway();
      this.seekMissed();
    });
  }

  private turnAway(): void {
    const { waiters } = this;
    const time = now();
    let dueAt = Infinity;
    for (const [waiter, since = time] of waiters) {
      // It may only be slow, and is no longer provably not applied.
      if (waiter instanceof Request && waiter.written) continue;
      const isUnavailable =
        waiter instanceof Request ? this.lacksNode(waiter) : (waiter as Wait).isUnavailable();
      if (!isUnavailable) continue;
      const endsAt = since + waiter.settings.outageMs;
      waiters.set(waiter, since);
      if (endsAt <= time) waiter.interrupt('UNAVAILABLE');
      else dueAt = Math.min(dueAt, endsAt);
    }
    clearTimeout(this.timer);
    if (dueAt < Infinity) this.timer = setTimeout(() => this.review(), dueAt - time).unref();
  }

  private lacksNode(request: Request): boolean {
    const { topology } = this;
    const { slot, queue, retry } = request;
    if (queue && (queue.metOutage || retry?.metOutage)) return true;
    const node = request.node ?? retry?.failedTarget ?? this.destinationOf(request);
    if (node === undefined && !topology.loaded) return topology.hasNoSource;
    if (node === undefined) this.missedSlot = slot === NO_SLOT ? this.missedSlot : slot;
    else if (node.isDown) this.missed.set(node, now());
    return node?.isDown ?? true;
  }

  private seekMissed(): void {
    const { topology, missed, missedSlot } = this;
    if (missedSlot !== undefined && topology.owners[missedSlot]) this.missedSlot = undefined;
    for (const [node, seenAt] of missed) {
      if (node.open || now() - seenAt > SETTLING_MS) missed.delete(node);
      if (!node.open && topology.shards.has(node)) missed.set(node, now());
      node.connect();
    }
    if (this.misses()) topology.refresh();
  }
}
