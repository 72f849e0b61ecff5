import { DeadlineTimer } from '../base/stalls';
import { setImmediate } from '../base/timers';
import type { Backlog } from './backlog';
import { clientClosed } from './errors';

/** Closes a client: no new calls, the ones in progress run to their end, and then everything is released. */
export class Shutdown {
  begun = false;
  finished = false;
  /** Calls of several steps, which may be between two requests. */
  private sequences = 0;
  private readonly timers: DeadlineTimer[] = [];
  private readonly lastWork: (() => void)[] = [];
  private readonly releases: (() => void)[] = [];
  private onFinished = (): void => {};
  private readonly done = new Promise<void>((resolve) => {
    this.onFinished = resolve;
  });

  constructor(private readonly backlog: Backlog) {}

  /** Calls back once the calls have ended. The requests that it then makes are waited for too. */
  whenIdle(work: () => void): void {
    this.lastWork.push(work);
  }

  atEnd(release: () => void): void {
    this.releases.push(release);
  }

  /** Throws if a new call may not start. */
  guard(command: string): void {
    if (this.begun) throw clientClosed(command);
  }

  /** Runs a call of several steps, which closing waits for. */
  async during<T>(steps: () => Promise<T>): Promise<T> {
    this.sequences++;
    try {
      return await steps();
    } finally {
      this.sequences--;
      if (this.begun) this.check();
    }
  }

  begin(timeoutMs: number): Promise<void> {
    if (this.finished) return this.done;
    this.begun = true;
    this.timers.push(new DeadlineTimer(timeoutMs, () => this.finish(), true));
    for (const waiter of this.backlog.waiters()) if (waiter.endsAtClose) waiter.interrupt('CLOSED');
    this.check();
    return this.done;
  }

  check(): void {
    if (!this.isIdle) return;
    // Not from within the reading of a reply; and the last call's caller hears first.
    setImmediate(() => {
      if (this.isIdle) for (const work of this.lastWork.splice(0)) work();
      if (this.isIdle) this.finish();
    });
  }

  private get isIdle(): boolean {
    return !this.finished && this.backlog.idle && this.sequences === 0;
  }

  private finish(): void {
    if (this.finished) return;
    this.finished = true;
    for (const waiter of this.backlog.waiters()) waiter.interrupt('CLOSED');
    for (const timer of this.timers) timer.cancel();
    for (const release of this.releases) release();
    this.backlog.stop();
    this.onFinished();
  }
}
