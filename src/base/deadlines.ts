import { DeadlineTimer } from './stalls';
import { now, preciseNow } from './timers';

/** Something with a deadline. The fields are the links of the queue that it is in. */
export interface Timed<T extends Timed<T>> {
  expiresAt: number;
  timerList: TimerList<T> | undefined;
  earlier: T | undefined;
  later: T | undefined;
}

/** A queue is looked at this soon, and dropped if it is empty, or one-off durations would each leave a timer behind. */
const FIRST_LOOK_MS = 1000;

/** Items given the same duration expire in the order added, so a list and one timer serve them all. */
class TimerList<T extends Timed<T>> {
  first: T | undefined = undefined;
  last: T | undefined = undefined;
  timer: DeadlineTimer | undefined = undefined;

  constructor(readonly durationMs: number) {}

  insert(item: T, earlier: T | undefined): void {
    const later = earlier?.later;
    item.timerList = this;
    item.earlier = earlier;
    item.later = later;
    if (earlier === undefined) this.first = item;
    else earlier.later = item;
    if (later === undefined) this.last = item;
    else later.earlier = item;
  }

  remove(item: T): void {
    const { earlier, later } = item;
    if (earlier === undefined) this.first = later;
    else earlier.later = later;
    if (later === undefined) this.last = earlier;
    else later.earlier = earlier;
    item.timerList = undefined;
    item.earlier = undefined;
    item.later = undefined;
  }
}

export type { TimerList };

/** Tracks any number of deadlines without a timer, or an allocation, for each. */
export class Deadlines<T extends Timed<T>> {
  private readonly queues = new Map<number, TimerList<T>>();
  private recent: TimerList<T> | undefined = undefined;

  constructor(private readonly onExpiry: (item: T) => void) {}

  add(item: T, durationMs: number, start: number): void {
    const queue = this.recent?.durationMs === durationMs ? this.recent : this.queueFor(durationMs);
    item.expiresAt = start + durationMs;
    queue.insert(item, queue.last);
  }

  /** Gives an item the same deadline as one that is already here. */
  share(item: T, other: T): void {
    item.expiresAt = other.expiresAt;
    other.timerList?.insert(item, other);
  }

  remove(item: T): void {
    item.timerList?.remove(item);
  }

  items(): T[] {
    const items: T[] = [];
    for (const queue of this.queues.values()) {
      for (let item = queue.first; item; item = item.later) items.push(item);
    }
    return items;
  }

  stop(): void {
    for (const queue of this.queues.values()) queue.timer?.cancel();
    this.queues.clear();
    this.recent = undefined;
  }

  private queueFor(durationMs: number): TimerList<T> {
    let queue = this.queues.get(durationMs);
    if (queue === undefined) {
      queue = new TimerList(durationMs);
      this.queues.set(durationMs, queue);
      this.arm(queue, Math.min(durationMs, FIRST_LOOK_MS));
    }
    this.recent = queue;
    return queue;
  }

  private arm(queue: TimerList<T>, delayMs: number): void {
    queue.timer = new DeadlineTimer(delayMs, (readUpTo) => this.expire(queue, readUpTo));
  }

  private expire(queue: TimerList<T>, time: number): void {
    for (let item = queue.first; item && item.expiresAt <= time; item = queue.first) {
      queue.remove(item);
      this.onExpiry(item);
    }
    if (queue.first) {
      this.arm(queue, Math.max(0, Math.ceil(queue.first.expiresAt - preciseNow())));
    } else {
      this.queues.delete(queue.durationMs);
      if (this.recent === queue) this.recent = undefined;
    }
  }
}

/** The deadline that the steps of one call share. */
export class Deadline {
  /** How many requests and other waits are under it now, or under one within it. */
  waiters = 0;
  cancelled = false;

  constructor(
    public expiresAt: number,
    /** That of the larger call which this one is a step of. */
    readonly outer: Deadline | undefined,
  ) {}

  get leftMs(): number {
    return Math.min(this.expiresAt - now(), this.outer?.leftMs ?? Infinity);
  }

  /** Why no further step may start, if none may. */
  get interruption(): 'ABORTED' | 'TIMEOUT' | undefined {
    if (this.cancelled) return 'ABORTED';
    return this.outer?.interruption ?? (this.expiresAt <= now() ? 'TIMEOUT' : undefined);
  }

  count(change: 1 | -1): void {
    this.waiters += change;
    this.outer?.count(change);
  }

  isWithin(other: Deadline): boolean {
    return this === other || this.outer?.isWithin(other) === true;
  }
}
