import Denque from 'denque';
import { preciseNow } from '../base/timers';
import type { PendingCommand } from './matcher';

/** The commands of one write to the socket. */
interface Flight {
  readonly writtenAt: number;
  readonly bytes: number;
  readonly commands: number;
  /** How many were unanswered once it had been written, its own among them. */
  readonly depth: number;
  unanswered: number;
}

/** Of the time that a call has beyond one round trip, the share to spend queueing on the link and in the server. */
const QUEUE_SHARE = 1 / 3;
/** A queue that is this many times as long shows that the connection is falling behind. */
const OVERDUE = 1.5;
/** One that is this share as long shows that the link is full, so that its speed can be told. */
const BUILDING = 1 / 6;
/** How much quicker a link that shows no queue is taken to be than it has been seen to be. */
const HEADROOM = 1.25;
/** A call always counts as having this share of its time to spare, so that something is sent and measured. */
const LEAST_SLACK = 1 / 10;
/** By how much two round trips may differ with nothing queued: in milliseconds, or as a share if that is more. */
const JITTER_MS = 2;
const JITTER_SHARE = 1 / 16;
/** How long congestion lasts after a command was shed, and how often the round trip is measured again meanwhile. */
const MEMORY_MS = 1000;

/**
 * Measures a connection, and keeps it from taking on more than it can answer in time. While replies come well within
 * their callers' timeouts, everything is written at once. Once they are overdue, only as many commands are kept in
 * flight as keep the link busy. The others wait unsent, and those that it is too late for are shed.
 */
export class CongestionControl {
  /** How long a lone command takes: the latest that did, or any quicker write since. */
  roundTripMs: number | undefined = undefined;
  isCongested = false;
  /** What each further command in flight adds to the wait. */
  private spacingMs = 0;
  /** How long the latest write of several commands took. */
  private tookMs = 0;
  /** When the link should be through with what it has been given. */
  private freeAt = 0;
  /** The call that the last command sent was part of. */
  private begun: object | undefined = undefined;
  private readonly flights = new Denque<Flight>();
  private inFlight = 0;
  /** When the present write began. */
  private time = 0;
  /** Whether the reply due next is too late for its own caller. Nobody's command then goes behind it. */
  private isMissed = false;
  private shedAt = -Infinity;
  /** Late replies may also mean that the node is now farther away. Only a lone command tells which. */
  private loneCommand: 'due' | 'sent' | undefined = undefined;
  private loneCommandAt = -Infinity;

  /** The size of the write whose reply is due next. */
  get oldestBytes(): number {
    return this.flights.peekFront()?.bytes ?? 0;
  }

  /** Takes over what an earlier connection to the same node has found. Call it after the handshake, which is no load. */
  inherit(former: CongestionControl): void {
    this.spacingMs = former.spacingMs;
    this.tookMs = former.tookMs;
    this.isCongested = former.isCongested && preciseNow() - former.time < MEMORY_MS;
    this.shedAt = former.time;
  }

  /** A write begins. `next` is left out if the socket has not been polled lately, so that a wait proves nothing. */
  beforeWrite(next: PendingCommand | undefined, oldest: PendingCommand | undefined): void {
    this.time = preciseNow();
    this.isMissed = false;
    if (next?.settings === undefined) return;
    this.isMissed = this.waitedMs > allowingFor(2, this.roundTripMs, oldest?.settings?.timeoutMs ?? Infinity);
    const { timeoutMs } = next.settings;
    const baseMs = this.baseMs(timeoutMs);
    const queueMs = (timeoutMs - baseMs) * QUEUE_SHARE;
    const isBuilding = this.tookMs - baseMs > queueMs * BUILDING;
    const isOverdue = this.isOverdue(baseMs, queueMs);
    this.isCongested ||=
      isOverdue || (isBuilding && this.inFlight * this.spacingMs > baseMs + queueMs * OVERDUE);
    if (isOverdue && this.time - this.loneCommandAt > MEMORY_MS) this.loneCommand ??= 'due';
  }

  /** For a congested connection: what to do with the next command, which has this many ahead of it. */
  judge({ settings, receiver, expiresAt = 0 }: PendingCommand, ahead: number): 'send' | 'wait' | 'shed' {
    if (settings === undefined) return 'send';
    const { spacingMs, time } = this;
    const baseMs = this.baseMs(settings.timeoutMs);
    const queueMs = (settings.timeoutMs - baseMs) * QUEUE_SHARE;
    // A far link holds many commands, but takes them only one after another.
    const burstMs = ahead > 0 ? Math.max(0, this.freeAt - time) : 0;
    const expectedMs = Math.max(baseMs + burstMs, ahead * spacingMs);
    const isFull = this.loneCommand === 'sent' || expectedMs >= baseMs + queueMs;
    if (ahead > 0 && (isFull || this.isOverdue(baseMs, queueMs))) return 'wait';
    // A large batch's later pieces have no deadline yet, and a part of a call is of no use without the rest.
    const isTooLate = expiresAt > 0 && expiresAt - time < expectedMs + Math.min(expectedMs, queueMs / 2);
    if (isTooLate && receiver !== this.begun) {
      this.shedAt = time;
      return 'shed';
    }
    if (ahead === 0 && this.loneCommand === 'due') this.loneCommand = 'sent';
    this.freeAt = time + Math.min(burstMs, ahead * spacingMs) + spacingMs;
    this.begun = receiver;
    return 'send';
  }

  /** The write has brought the unanswered commands to `inFlight`. */
  afterWrite(inFlight: number, bytes: number, isAnyWaiting: boolean): void {
    const commands = inFlight - this.inFlight;
    this.inFlight = inFlight;
    if (commands > 0)
      this.flights.push({ writtenAt: this.time, bytes, commands, depth: inFlight, unanswered: commands });
    if (!isAnyWaiting) this.begun = undefined;
    if (this.isCongested && !isAnyWaiting && this.time - this.shedAt > MEMORY_MS) {
      this.isCongested = false;
      this.loneCommand = undefined;
    }
  }

  /** Replies have brought the unanswered commands down to `inFlight`. */
  afterReplies(inFlight: number): void {
    const { flights } = this;
    let answered = this.inFlight - inFlight;
    let landed: Flight | undefined;
    this.inFlight = inFlight;
    for (let flight = flights.peekFront(); flight && answered > 0; flight = flights.peekFront()) {
      flight.unanswered -= answered;
      answered = -flight.unanswered;
      if (answered >= 0) landed = flights.shift();
    }
    if (landed) this.measure(landed, preciseNow());
  }

  private measure({ writtenAt, commands, depth }: Flight, time: number): void {
    const tookMs = time - writtenAt;
    const roundTripMs = depth === 1 ? tookMs : Math.min(this.roundTripMs ?? tookMs, tookMs);
    const jitterMs = Math.max(JITTER_MS, roundTripMs * JITTER_SHARE);
    this.roundTripMs = roundTripMs;
    if (depth === 1) {
      // If it takes as long alone as the others did together, they were far and not queued.
      this.spacingMs = tookMs + jitterMs >= this.tookMs ? 0 : Math.min(this.spacingMs, tookMs);
      if (this.loneCommand === 'sent') this.loneCommandAt = time;
      this.loneCommand = undefined;
      return;
    }
    const queuedMs = tookMs - roundTripMs;
    // Both are upper bounds. The first is close on a link that is full, and the second on one that has room.
    const boundMs = Math.min(tookMs / depth, (queuedMs + jitterMs) / (commands - 1));
    this.spacingMs = queuedMs > jitterMs ? boundMs : Math.min(this.spacingMs, boundMs / HEADROOM);
    this.tookMs = tookMs;
    if (this.loneCommand === 'sent') this.loneCommand = 'due';
  }

  private baseMs(timeoutMs: number): number {
    return Math.min(this.roundTripMs ?? 0, timeoutMs * (1 - LEAST_SLACK));
  }

  private get waitedMs(): number {
    return this.time - (this.flights.peekFront()?.writtenAt ?? this.time);
  }

  private isOverdue(baseMs: number, queueMs: number): boolean {
    return this.isMissed || this.waitedMs > baseMs + queueMs * OVERDUE;
  }
}

/** A lone command that was slow passes for a long round trip, so no more than this of one is allowed for. */
const LONGEST_ROUND_TRIP_MS = 1000;

/** A limit that suits a server nearby, with time added for this many round trips to one that is not. */
export function allowingFor(roundTrips: number, roundTripMs: number | undefined, limitMs: number): number {
  return limitMs + roundTrips * Math.min(roundTripMs ?? 0, LONGEST_ROUND_TRIP_MS);
}
