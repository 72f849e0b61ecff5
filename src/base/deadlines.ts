import { DeadlineTimer } from './stalls';
import { now, preciseNow } from './timers';

/** Something with a deadline. The fields are the links of the list that it is in. */
export interface Timed<T extends Timed<T>> {
  expiresAt: number;
  timerList: TimerList<T> | undefined;
  earlier: T | undefined;
  later: T | undefined;
}

/** A list is checked this soon, and dropped if it is empty, or one-off durations would each leave a timer behind. */
const FIRST_CHECK_MS = 1000;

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
  private readonly lists = new Map<number, TimerList<T>>();
  private recent: TimerList<T> | undefined = undefined;

  constructor(private readonly onExpiry: (item: T) => void) {}

  add(item: T, durationMs: number, start: number): void {
    const list = this.recent?.durationMs === durationMs ? this.recent : this.listFor(durationMs);
    item.expiresAt = start + durationMs;
    list.insert(item, list.last);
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
    for (const list of this.lists.values()) {
      for (let item = list.first; item; item = item.later) items.push(item);
    }
    return items;
  }

  stop(): void {
    for (const list of this.lists.values()) list.timer?.cancel();
    this.lists.clear();
    this.recent = undefined;
  }

  private listFor(durationMs: number): TimerList<T> {
    let list = this.lists.get(durationMs);
    if (list === undefined) {
      list = new TimerList(durationMs);
      this.lists.set(durationMs, list);
      this.arm(list, Math.min(durationMs, FIRST_CHECK_MS));
    }
    this.recent = list;
    return list;
  }

  private arm(list: TimerList<T>, delayMs: number): void {
    list.timer = new DeadlineTimer(delayMs, (readUpTo) => this.expire(list, readUpTo));
  }

  private expire(list: TimerList<T>, time: number): void {
    for (let item = list.first; item && item.expiresAt <= time; item = list.first) {
      list.remove(item);
      this.onExpiry(item);
    }
    if (list.first) {
      this.arm(list, Math.max(0, Math.ceil(list.first.expiresAt - preciseNow())));
    } else {
      this.lists.delete(list.durationMs);
      if (this.recent === list) this.recent = undefined;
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

  leftMs(time = now()): number {
    return Math.min(this.expiresAt - time, this.outer?.leftMs(time) ?? Infinity);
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
