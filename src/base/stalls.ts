import { clearTimeout, LONGEST_TIMER_MS, preciseNow, setImmediate, setTimeout } from './timers';

// After a stall of our own process, Node runs the overdue timers before it reads its sockets. A timer that
// concludes something from the lack of a reply must therefore be one of those here.

/** A callback that runs this late was held up by a stall. */
const STALL_MS = 50;
/** After a stall, how long the sockets must be quiet to count as read, and the longest that this is waited for. */
const QUIET_MS = 50;
const LONGEST_CATCH_UP_MS = 1000;
const TICK_MS = 100;

let partialReads = 0;

/** A read ended in the middle of a reply, so its socket has more to give. */
export function notePartialRead(): void {
  partialReads++;
}

/** From a timer: calls back once the sockets have been polled, or twice if the process stalled meanwhile. */
export function afterPoll(callback: () => void): void {
  const start = preciseNow();
  setImmediate(() => {
    if (preciseNow() - start > STALL_MS) setImmediate(callback);
    else callback();
  });
}

/**
 * A timer for a deadline. It fires once the sockets have been read: after one poll or, if a stall made it late,
 * when the replies that were held up have come in, for which it waits at most as long as it was late.
 */
export class DeadlineTimer {
  private timer: NodeJS.Timeout | undefined;
  private readonly dueAt: number;
  private catchUpUntil: number | undefined = undefined;
  private seen = 0;

  /** `onDue` is given the time, by `preciseNow()`, up to which all that arrived has been read. */
  constructor(
    delayMs: number,
    private readonly onDue: (readUpTo: number) => void,
    private readonly keepsAlive = false,
  ) {
    const boundedMs = Math.min(delayMs, LONGEST_TIMER_MS);
    this.dueAt = preciseNow() + boundedMs;
    this.arm(boundedMs);
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private arm(delayMs: number): void {
    this.timer = setTimeout(() => {
      const polledAt = preciseNow();
      setImmediate(() => this.timer && this.check(polledAt));
    }, delayMs);
    if (!this.keepsAlive) this.timer.unref();
  }

  private check(polledAt: number): void {
    const time = preciseNow();
    const lateMs = time - this.dueAt;
    const mayBeBehind = this.catchUpUntil === undefined ? lateMs > STALL_MS : this.seen !== partialReads;
    this.catchUpUntil ??= time + Math.min(lateMs, LONGEST_CATCH_UP_MS);
    this.seen = partialReads;
    if (mayBeBehind && time < this.catchUpUntil) this.arm(QUIET_MS);
    else this.onDue(polledAt);
  }
}

/**
 * A timer for how long a server may take to answer. A stall counts for next to nothing, since the question may
 * not even have been written by then. The count starts again whenever `progress` changes.
 */
export class SilenceTimer {
  private timer: NodeJS.Timeout | undefined;
  private silentMs = 0;
  private seen: number;

  constructor(
    private readonly limitMs: number,
    private readonly onSilence: () => void,
    private readonly progress: () => number = () => 0,
  ) {
    this.seen = progress();
    this.arm();
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private arm(): void {
    const start = preciseNow();
    const delayMs = Math.min(TICK_MS, Math.ceil(this.limitMs - this.silentMs));
    const tick = (): void => this.timer && this.tick(preciseNow() - start, delayMs);
    this.timer = setTimeout(() => afterPoll(tick), delayMs).unref();
  }

  private tick(elapsedMs: number, delayMs: number): void {
    const progress = this.progress();
    // Half, so that even the last tick is not used up by a stall, while endless stalls still end the wait.
    const countedMs = elapsedMs > delayMs + STALL_MS ? Math.max(delayMs / 2, 1) : elapsedMs;
    this.silentMs = progress === this.seen ? this.silentMs + countedMs : 0;
    this.seen = progress;
    if (this.silentMs >= this.limitMs) this.onSilence();
    else this.arm();
  }
}
