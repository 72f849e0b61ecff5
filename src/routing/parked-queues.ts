import { backoffMs } from '../base/backoff';
import { clearTimeout, setTimeout } from '../base/timers';
import type { Node } from '../nodes/node';
import type { SlotQueue } from './slot-queue';

const FIRST_BACKOFF_MS = 2;
const LONGEST_BACKOFF_MS = 100;
/** In a crowd each queue backs off for longer, so that all together try a few hundred times a second. */
const BACKOFF_MS_FOR_EACH_QUEUE = 4;
/** A queue that has failed no more often than this is not yet counted with the crowd. */
const BRIEF_ATTEMPTS = 5;
const CANCEL_GAP_MS = 50;

/** Holds the queues that cannot be sent now, and calls `advance` on each when that may have changed. */
export class ParkedQueues {
  /** Queues by the node that they wait for; under `undefined`, those that wait for the map to name one. */
  private readonly parked = new Map<Node | undefined, Set<SlotQueue>>();
  private readonly parkedAt = new Map<SlotQueue, Node | undefined>();
  /** Of those, the queues that any primary can serve. */
  private readonly flexible = new Set<SlotQueue>();
  private readonly backingOff = new Map<SlotQueue, NodeJS.Timeout>();
  private cancelling: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly advance: (queue: SlotQueue) => void) {}

  /** Whether a queue waits for this node or, with none named, for an owner or a node that has failed. */
  isWaitingFor(node?: Node): boolean {
    if (node) return this.parked.has(node);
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
    const queues = this.parked.get(node) as Set<SlotQueue>;
    queues.delete(queue);
    if (queues.size === 0) this.parked.delete(node);
  }

  wake(node: Node): void {
    for (const queue of new Set([...this.flexible, ...this.queuesAt(node)])) this.advance(queue);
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
