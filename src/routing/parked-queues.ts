import { backoffMs } from '../base/backoff';
import { clearTimeout, setTimeout } from '../base/timers';
import type { Node } from '../nodes/node';
import type { Priority } from '../nodes/pool';
import type { SlotQueue } from './slot-queue';
import { Waitlist } from './waitlist';

const FIRST_BACKOFF_MS = 2;
const LONGEST_BACKOFF_MS = 100;
/** In a crowd each queue backs off for longer, so that all together try a few hundred times a second. */
const BACKOFF_MS_FOR_EACH_QUEUE = 4;
/** A queue that has failed no more often than this is not yet counted with the crowd. */
const BRIEF_ATTEMPTS = 5;
const CANCEL_GAP_MS = 50;

/** The queues that wait for one node's pool. The two kinds take turns, so that neither starves the other. */
class LeaseQueues {
  private lists: [Priority, Waitlist<SlotQueue>][] = [
    ['normal', new Waitlist()],
    ['blocking', new Waitlist()],
  ];

  get isEmpty(): boolean {
    return this.lists.every(([, list]) => list.first === undefined);
  }

  all(): SlotQueue[] {
    return this.lists.flatMap(([, list]) => [...list]);
  }

  add(queue: SlotQueue, priority: Priority): void {
    this.lists.find(([its]) => its === priority)?.[1].add(queue);
  }

  delete(queue: SlotQueue): void {
    for (const [, list] of this.lists) list.delete(queue);
  }

  /** The next that the pool has room for. */
  next({ pool }: Node): SlotQueue | undefined {
    const at = this.lists.findIndex(([priority, list]) => list.first && pool.hasRoom(priority));
    const queue = this.lists[at]?.[1].first;
    if (at === 0) this.lists.reverse();
    return queue;
  }
}

/** Holds the queues that cannot be sent now, and calls `advance` on each when that may have changed. */
export class ParkedQueues {
  /** Queues by the node that they wait for; under `undefined`, those that wait for the map to name one. */
  private readonly parked = new Map<Node | undefined, Set<SlotQueue>>();
  private readonly parkedAt = new Map<SlotQueue, Node | undefined>();
  /** Of those, the queues that any primary can serve. */
  private readonly flexible = new Set<SlotQueue>();
  private readonly forLeases = new Map<Node, LeaseQueues>();
  private readonly backingOff = new Map<SlotQueue, NodeJS.Timeout>();
  private cancelling: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly advance: (queue: SlotQueue) => void) {}

  /** Whether a queue waits for this node or, with none named, for an owner or a node that has failed. */
  isWaitingFor(node?: Node): boolean {
    if (node) return this.parked.has(node) || this.forLeases.has(node);
    return [...this.parked.keys()].some((awaited) => awaited === undefined || awaited.failure !== undefined);
  }

  nodeAwaitedBy(queue: SlotQueue): Node | undefined {
    return this.parkedAt.get(queue);
  }

  queuesAt(node: Node | undefined): SlotQueue[] {
    return [...(this.parked.get(node) ?? [])];
  }

  park(queue: SlotQueue, node: Node | undefined, isFlexible: boolean): void {
    if (isFlexible) this.flexible.add(queue);
    this.parkedAt.set(queue, node);
    this.parked.set(node, (this.parked.get(node) ?? new Set<SlotQueue>()).add(queue));
  }

  awaitsLease(queue: SlotQueue): boolean {
    const node = this.parkedAt.get(queue);
    return node !== undefined && this.parked.get(node)?.has(queue) !== true;
  }

  leaseQueuesAt(node: Node): SlotQueue[] {
    return this.forLeases.get(node)?.all() ?? [];
  }

  parkForLease(queue: SlotQueue, node: Node, priority: Priority): void {
    const queues = this.forLeases.get(node) ?? new LeaseQueues();
    this.forLeases.set(node, queues);
    this.parkedAt.set(queue, node);
    queues.add(queue, priority);
  }

  /** Advances as many as the node's pool has room for, and returns whether any still waits. */
  offerLeases(node: Node): boolean {
    const next = (): SlotQueue | undefined => this.forLeases.get(node)?.next(node);
    for (let queue = next(); queue; queue = next()) this.advance(queue);
    return this.forLeases.has(node);
  }

  backOff(queue: SlotQueue): void {
    const crowdMs =
      queue.failedAttempts > BRIEF_ATTEMPTS
        ? Math.random() * this.backingOff.size * BACKOFF_MS_FOR_EACH_QUEUE
        : 0;
    const delayMs = Math.max(crowdMs, backoffMs(queue.failedAttempts, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS));
    this.backingOff.set(
      queue,
      setTimeout(() => this.advance(queue), delayMs),
    );
    queue.failedAttempts = 0;
    queue.backedOff = true;
  }

  leave(queue: SlotQueue): void {
    clearTimeout(this.backingOff.get(queue));
    this.backingOff.delete(queue);
    this.flexible.delete(queue);
    const node = this.parkedAt.get(queue);
    if (!this.parkedAt.delete(queue)) return;
    const queues = this.parked.get(node);
    if (queues?.delete(queue)) {
      if (queues.size === 0) this.parked.delete(node);
      return;
    }
    const forLeases = this.forLeases.get(node as Node);
    forLeases?.delete(queue);
    if (forLeases?.isEmpty) this.forLeases.delete(node as Node);
  }

  /** Those that waited for a lease on a node that is now down wait for the node, or for its successor. */
  wake(node: Node): void {
    const stranded = node.open ? [] : this.leaseQueuesAt(node);
    for (const queue of new Set([...this.flexible, ...this.queuesAt(node), ...stranded])) this.advance(queue);
  }

  wakeAll(): void {
    for (const queue of [...this.parkedAt.keys()]) this.advance(queue);
    this.cancelBackoffs();
  }

  /** Cuts every backoff short, on a sign that the trouble is over. */
  cancelBackoffs(): void {
    if (this.cancelling !== undefined || this.backingOff.size === 0) return;
    this.cancelling = setTimeout(() => {
      for (const queue of [...this.backingOff.keys()]) this.advance(queue);
      this.cancelling = setTimeout(() => {
        this.cancelling = undefined;
      }, CANCEL_GAP_MS).unref();
    });
  }
}
