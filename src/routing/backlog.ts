import { AbortWatch } from '../base/abort-watch';
import { type Deadline, Deadlines, type Timed } from '../base/deadlines';
import type { CallSettings } from '../base/options';
import { now } from '../base/timers';
import type { NodeBacklog } from '../nodes/node';
import type { BatchWindow } from './batch-window';
import type { Request } from './request';

/** Why the client stops waiting. */
export type Interruption = 'TIMEOUT' | 'ABORTED' | 'CLOSED' | 'UNAVAILABLE';

/** Whatever a call waits for: a `Request`, or else a `Wait`. */
export interface Waiter extends Timed<Waiter> {
  readonly command: string;
  readonly settings: CallSettings;
  readonly size: number;
  /** Whether `close` ends it at once, and does not let it finish. */
  readonly endsAtClose: boolean;
  backlog: NodeBacklog | undefined;
  interrupt(why: Interruption): void;
}

export interface Limits {
  commands: number;
  bytes: number;
}

const WINDOW: Limits = { commands: 1024, bytes: 4 << 20 };
/** One batch takes at most this share of a node's backlog. */
const WINDOW_SHARE = 1 / 8;

/** Everything that calls wait for. Deadlines, signals and `close` all reach it from here, wherever it waits. */
export class Backlog {
  readonly windowLimits: Limits;
  /** Those that will not wait out an outage, each with the time that it first met one. */
  readonly impatient = new Map<Waiter, number | undefined>();
  private unsettled = 0;
  /** Over all nodes. */
  private commands = 0;
  private bytes = 0;
  private readonly deadlines = new Deadlines<Waiter>((waiter) => waiter.interrupt('TIMEOUT'));
  private readonly signals = new AbortWatch<Waiter>((waiter) => waiter.interrupt('ABORTED'));

  constructor(readonly limits: Limits) {
    this.windowLimits = {
      commands: Math.min(WINDOW.commands, limits.commands * WINDOW_SHARE),
      bytes: Math.min(WINDOW.bytes, limits.bytes * WINDOW_SHARE),
    };
  }

  get idle(): boolean {
    return this.unsettled === 0;
  }

  isFull({ commands, bytes }: NodeBacklog): boolean {
    return commands >= this.limits.commands || bytes >= this.limits.bytes;
  }

  /** Whether a batch is small enough to start whole, and no node can be full. */
  takesWhole(requests: readonly Request[]): boolean {
    if (requests.length > this.windowLimits.commands || this.commands >= this.limits.commands) return false;
    let bytes = 0;
    for (const request of requests) bytes += request.size;
    return bytes <= this.windowLimits.bytes && this.bytes < this.limits.bytes;
  }

  admit(waiter: Waiter, backlog: NodeBacklog, start: number): void {
    const { timeoutMs, deadline } = waiter.settings;
    const durationMs =
      deadline === undefined ? timeoutMs : Math.max(0, Math.min(timeoutMs, deadline.leftMs(start)));
    this.deadlines.add(waiter, durationMs, start);
    this.track(waiter, backlog);
  }

  /** Admits a part of a request on the terms of the whole. */
  admitPart(part: Request, whole: Request, backlog: NodeBacklog): void {
    part.window = whole.window;
    part.window?.count(part, 1);
    if (whole.timerList === undefined) this.admit(part, backlog, now());
    else {
      this.deadlines.share(part, whole);
      this.track(part, backlog);
    }
  }

  /** Starts as many of a large batch's pieces as there is room for. */
  fill(window: BatchWindow): void {
    for (let piece = window.take(); piece; piece = window.take()) {
      window.count(piece, 1);
      this.admit(piece, window.backlog, now());
    }
  }

  /** A piece has settled, which makes room for another. While a large batch moves on, so does its call's deadline. */
  slide(window: BatchWindow, piece: Request): void {
    const { deadline, timeoutMs } = piece.settings;
    if (piece.backlog !== undefined) window.count(piece, -1);
    if (deadline && window.hasMore) deadline.expiresAt = Math.max(deadline.expiresAt, now() + timeoutMs);
    this.fill(window);
  }

  moveDeadline(request: Request, expiresAt: number): void {
    const time = now();
    this.deadlines.remove(request);
    this.deadlines.add(request, Math.max(0, expiresAt - time), time);
  }

  /** It has settled. With `isOwed`, its reply is still to come, and it counts against its node until `forget`. */
  release(waiter: Waiter, isOwed = false): void {
    if (waiter.backlog === undefined) return;
    const { signal, deadline, outageMs } = waiter.settings;
    this.unsettled--;
    this.deadlines.remove(waiter);
    if (signal !== undefined) this.signals.remove(signal, waiter);
    if (outageMs !== Infinity) this.impatient.delete(waiter);
    deadline?.count(-1);
    if (!isOwed) this.forget(waiter);
  }

  forget(waiter: Waiter): void {
    const { backlog, size } = waiter;
    if (backlog === undefined) return;
    waiter.backlog = undefined;
    backlog.commands--;
    backlog.bytes -= size;
    this.commands--;
    this.bytes -= size;
  }

  cancel(deadline: Deadline): void {
    deadline.cancelled = true;
    if (deadline.waiters === 0) return;
    for (const waiter of this.waiters())
      if (waiter.settings.deadline?.isWithin(deadline)) waiter.interrupt('ABORTED');
  }

  waiters(): Waiter[] {
    return this.deadlines.items();
  }

  stop(): void {
    this.deadlines.stop();
  }

  private track(waiter: Waiter, backlog: NodeBacklog): void {
    const { signal, deadline, outageMs } = waiter.settings;
    waiter.backlog = backlog;
    backlog.commands++;
    backlog.bytes += waiter.size;
    this.unsettled++;
    this.commands++;
    this.bytes += waiter.size;
    if (signal !== undefined) this.signals.add(signal, waiter);
    if (outageMs !== Infinity) this.impatient.set(waiter, undefined);
    deadline?.count(1);
  }
}
