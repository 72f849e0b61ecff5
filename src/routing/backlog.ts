import { AbortWatch } from '../base/abort-watch';
import { Deadlines } from '../base/deadlines';
import { now } from '../base/timers';
import type { NodeBacklog } from '../nodes/node';
import type { Request } from './request';

/** Why the client stops waiting for a request. */
export type Interruption = 'TIMEOUT' | 'ABORTED' | 'CLOSED';

const WINDOW: Limits = { commands: 1024, bytes: 4 << 20 };
/** One batch takes at most this share of a node's backlog. */
const WINDOW_SHARE = 1 / 8;

/** The requests in progress: their deadlines, their signals, and what they count against. */
export class Backlog {
  readonly windowLimits: Limits;
  private commands = 0;
  private bytes = 0;
  private readonly deadlines = new Deadlines<Request>((request) => this.interrupt(request, 'TIMEOUT'));
  private readonly signals = new AbortWatch<Request>((request) => this.interrupt(request, 'ABORTED'));

  constructor(
    readonly limits: Limits,
    private readonly interrupt: (request: Request, why: Interruption) => void,
  ) {
    this.windowLimits = {
      commands: Math.min(WINDOW.commands, limits.commands * WINDOW_SHARE),
      bytes: Math.min(WINDOW.bytes, limits.bytes * WINDOW_SHARE),
    };
  }

  get idle(): boolean {
    return this.commands === 0;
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

  admit(request: Request, backlog: NodeBacklog, start: number): void {
    this.deadlines.add(request, request.settings.timeoutMs, start);
    this.count(request, backlog);
  }

  /** Admits a part of a request on the terms of the whole. */
  admitPart(part: Request, whole: Request, backlog: NodeBacklog): void {
    part.window = whole.window;
    if (whole.timerList === undefined) this.deadlines.add(part, part.settings.timeoutMs, now());
    else this.deadlines.share(part, whole);
    this.count(part, backlog);
  }

  moveDeadline(request: Request, deadline: number): void {
    const time = now();
    this.deadlines.remove(request);
    this.deadlines.add(request, Math.max(0, deadline - time), time);
  }

  release(request: Request): void {
    const { backlog, size } = request;
    if (backlog === undefined) return;
    request.backlog = undefined;
    backlog.commands--;
    backlog.bytes -= size;
    this.commands--;
    this.bytes -= size;
    request.window?.count(request, -1);
    this.deadlines.remove(request);
    const { signal } = request.settings;
    if (signal !== undefined) this.signals.remove(signal, request);
  }

  requests(): Request[] {
    return this.deadlines.items();
  }

  stop(): void {
    this.deadlines.stop();
  }

  private count(request: Request, backlog: NodeBacklog): void {
    request.backlog = backlog;
    backlog.commands++;
    backlog.bytes += request.size;
    this.commands++;
    this.bytes += request.size;
    request.window?.count(request, 1);
    const { signal } = request.settings;
    if (signal !== undefined) this.signals.add(signal, request);
  }
}

export interface Limits {
  commands: number;
  bytes: number;
}

/**
 * The pieces of a large batch that are for one node. All take their place in the order at once, and the
 * connection writes them as its socket drains. Only the oldest few count toward the backlog and have a
 * deadline running, so a batch of any size fits, and its deadline bounds a lack of progress.
 */
export class BatchWindow {
  private readonly pieces: Request[] = [];
  private next = 0;
  private commands = 0;
  private bytes = 0;

  constructor(
    readonly backlog: NodeBacklog,
    private readonly limits: Limits,
  ) {}

  add(piece: Request): void {
    piece.window = this;
    this.pieces.push(piece);
  }

  /** Counts a piece in or, with -1, out. */
  count(piece: Request, sign: 1 | -1): void {
    this.commands += sign;
    this.bytes += sign * piece.size;
  }

  /** The next piece to start, if there is room for it. */
  take(): Request | undefined {
    while (this.commands < this.limits.commands && this.bytes < this.limits.bytes) {
      const piece = this.pieces[this.next];
      if (piece === undefined) break;
      this.next++;
      if (!piece.settled) return piece;
    }
    return undefined;
  }

  /** Takes out all the pieces that have not started. */
  takeRest(): Request[] {
    return this.pieces.splice(this.next).filter(({ settled }) => !settled);
  }
}
