import Denque from 'denque';
import { preciseNow } from '../base/timers';
import type { PendingCommand } from './matcher';

/** The commands of one write to the socket. */
interface Flight {
  readonly writtenAt: number;
  readonly bytes: number;
  /** Whether it is one command, with none ahead of it. */
  readonly isLone: boolean;
  unanswered: number;
}

/** To be sent now, to wait, or never to be sent: as its deadline is too near, or as its signal is expected to fire first. */
type Verdict = 'send' | 'wait' | 'shed' | 'refuse';

/** Of the time that a call has beyond one round trip, the share to spend queueing on the link and in the server. */
const QUEUE_SHARE = 1 / 3;
/** A queue that is this many times as long shows that the connection is falling behind. */
const OVERDUE = 1.5;
/** One that is this share as long shows that the link is full, so that its speed can be told. */
const BUILDING = 1 / 6;
/** By how much two round trips may differ with nothing queued: in milliseconds, or as a share if that is more. */
const JITTER_MS = 2;
const JITTER_SHARE = 1 / 16;
/** A round trip that has doubled, and grown by this much more, is no accident. */
const FARTHER_MS = 20;
/** A reply that is this late may have met an outage, which says nothing of the link's speed. */
const OUTAGE_MS = 400;
/** How many commands are sent before any reply has shown that speed. Each reply then allows two more. */
const FIRST_WINDOW = 4;
/** Replies vary in size, so the link's speed is the mean over about this long. */
const AVERAGED_MS = 500;
/** How long congestion lasts after a command was shed, and how often the round trip is measured again meanwhile. */
const MEMORY_MS = 1000;

/**
 * Measures a connection, and keeps it from taking on more than it can answer in time. While replies come well within
 * their callers' timeouts, everything is written at once. Once they are overdue, only as many commands are kept in
 * flight as keep the link busy. The others wait unsent, and those that it is too late for are shed.
 */
export class CongestionControl {
  /** The quicker of the last two lone commands, or any quicker write since. */
  roundTripMs: number | undefined = undefined;
  isCongested = false;
  /** Late replies may also mean that the node is now farther away. Only a `PING` on its own tells which. */
  wantsPing = false;
  private pingedAt = -Infinity;
  private lastLoneMs = Infinity;
  /** Of late: for how long replies were due and yet to come, and how many came. */
  private busyMs = 0;
  private replies = 0;
  private repliedAt = 0;
  /** How much longer than a round trip the latest reply took. */
  private queuedMs = 0;
  private readonly flights = new Denque<Flight>();
  private inFlight = 0;
  /** When the present write began. */
  private time = 0;
  /** Whether the reply due next is too late for its own caller. Nobody's command then goes behind it. */
  private isMissed = false;
  /** When the link should be through with what it has been given. */
  private freeAt = 0;
  /** The call that the last command sent was part of. */
  private begun: object | undefined = undefined;
  private shedAt = -Infinity;
  /** How long the calls that a signal's timeout has lately ended had waited. The signal does not tell beforehand. */
  private signalMs = 0;
  private signalledAt = -Infinity;

  /** The size of the write whose reply is due next. */
  get oldestBytes(): number {
    return this.flights.peekFront()?.bytes ?? 0;
  }

  /** Takes over what an earlier connection to the same node has found. Call it after the handshake, which is no load. */
  inherit(former: CongestionControl): void {
    if (!former.isCongested && former.flights.isEmpty()) return;
    this.busyMs = former.busyMs;
    this.replies = former.replies;
    this.signalMs = former.signalMs;
    this.signalledAt = former.signalledAt;
    this.shedAt = former.time;
    this.isCongested = former.isCongested && preciseNow() - former.time < MEMORY_MS;
  }

  /** A signal's timeout has ended a call that was in flight, this long after it was made. */
  onSignalTimeout(waitedMs: number): void {
    const time = preciseNow();
    this.signalMs = Math.max(waitedMs, time - this.signalledAt < MEMORY_MS ? this.signalMs : 0);
    this.signalledAt = time;
  }

  /** A write begins. `next` is left out if the socket has not been polled lately, so that a wait proves nothing. */
  beforeWrite(next: PendingCommand | undefined, oldest: PendingCommand | undefined): void {
    this.time = preciseNow();
    this.isMissed = false;
    if (next?.settings === undefined || oldest === undefined) return;
    const { roundTripMs = 0 } = this;
    const queueMs = (this.patienceOf(next) - roundTripMs) * QUEUE_SHARE;
    if (queueMs <= 0) return;
    this.isMissed = this.waitedMs > allowingFor(2, roundTripMs, this.patienceOf(oldest));
    const isOverdue = this.isOverdue(queueMs);
    const isBuilding = this.queuedMs > queueMs * BUILDING;
    this.isCongested ||=
      isOverdue || (isBuilding && this.inFlight * this.spacingMs > roundTripMs + queueMs * OVERDUE);
    this.wantsPing ||= isOverdue && this.time - this.pingedAt > MEMORY_MS;
  }

  /** For a congested connection: what to do with the next command, which has this many ahead of it. */
  judge(command: PendingCommand, ahead: number): Verdict {
    const { settings, receiver, expiresAt = 0 } = command;
    if (settings === undefined) return 'send';
    const { spacingMs, time, roundTripMs = 0 } = this;
    const patienceMs = this.patienceOf(command);
    const giveUp = patienceMs < settings.timeoutMs ? 'refuse' : 'shed';
    const queueMs = (patienceMs - roundTripMs) * QUEUE_SHARE;
    if (queueMs <= 0) return giveUp;
    // A far link holds many commands, but takes them only one after another.
    const burstMs = ahead > 0 ? Math.max(0, this.freeAt - time) : 0;
    const expectedMs = Math.max(roundTripMs + burstMs, ahead * spacingMs);
    const isFull = expectedMs >= roundTripMs + queueMs || ahead >= FIRST_WINDOW + 2 * this.replies;
    if (ahead > 0 && (isFull || this.isOverdue(queueMs))) return 'wait';
    const leftMs = expiresAt - time - (giveUp === 'refuse' ? settings.timeoutMs - patienceMs : 0);
    const neededMs = expectedMs + Math.min(expectedMs + spacingMs, queueMs / 2);
    // A large batch's later pieces have no deadline yet, and a part of a call is of no use without the rest.
    if (expiresAt > 0 && leftMs < neededMs && receiver !== this.begun) {
      this.shedAt = time;
      return giveUp;
    }
    this.freeAt = time + Math.min(burstMs, ahead * spacingMs) + spacingMs;
    this.begun = receiver;
    return 'send';
  }

  /** The write has brought the unanswered commands to `inFlight`. */
  afterWrite(inFlight: number, bytes: number, isAnyWaiting: boolean): void {
    const commands = inFlight - this.inFlight;
    this.inFlight = inFlight;
    if (commands > 0)
      this.flights.push({ writtenAt: this.time, bytes, isLone: inFlight === 1, unanswered: commands });
    if (isAnyWaiting || !this.isCongested) return;
    this.begun = undefined;
    this.isCongested = this.time - this.shedAt <= MEMORY_MS;
    if (!this.isCongested && this.time - this.signalledAt > MEMORY_MS) this.signalMs = 0;
  }

  /** Replies have brought the unanswered commands down to `inFlight`. */
  afterReplies(inFlight: number): void {
    const { flights } = this;
    const answered = this.inFlight - inFlight;
    if (answered === 0) return;
    const time = preciseNow();
    const { writtenAt, isLone } = flights.peekFront() as Flight;
    const tookMs = time - writtenAt;
    this.inFlight = inFlight;
    for (
      let left = answered, flight = flights.peekFront();
      flight && left > 0;
      flight = flights.peekFront()
    ) {
      flight.unanswered -= left;
      left = -flight.unanswered;
      if (left >= 0) flights.shift();
    }
    this.roundTripMs = Math.min(
      tookMs,
      isLone && !this.isCongested ? this.lastLoneMs : (this.roundTripMs ?? tookMs),
    );
    if (isLone) this.lastLoneMs = tookMs;
    this.queuedMs = tookMs - this.roundTripMs;
    const sinceMs = time - this.repliedAt;
    const kept = AVERAGED_MS / (AVERAGED_MS + sinceMs);
    this.busyMs = this.busyMs * kept + Math.min(sinceMs, Math.max(0, this.queuedMs - this.jitterMs));
    this.replies = this.replies * kept + answered;
    this.repliedAt = time;
    if (Math.min(sinceMs, this.queuedMs) < OUTAGE_MS) return;
    this.busyMs = 0;
    this.replies = 0;
  }

  /** A `PING` on its own has taken this long. */
  onPing(tookMs: number): void {
    // What looked like a queue was the distance.
    if (tookMs > 2 * (this.roundTripMs ?? 0) + FARTHER_MS) this.busyMs = 0;
    this.roundTripMs = tookMs;
    this.lastLoneMs = tookMs;
    this.wantsPing = false;
    this.pingedAt = preciseNow();
  }

  /** What each further command in flight adds to the wait. */
  private get spacingMs(): number {
    return this.busyMs / Math.max(1, this.replies);
  }

  private get jitterMs(): number {
    return Math.max(JITTER_MS, (this.roundTripMs ?? 0) * JITTER_SHARE);
  }

  private get waitedMs(): number {
    return this.time - (this.flights.peekFront()?.writtenAt ?? this.time);
  }

  private patienceOf({ settings }: PendingCommand): number {
    if (settings?.signal === undefined) return settings?.timeoutMs ?? Infinity;
    const isLearnt = this.signalMs > 0 && (this.isCongested || this.time - this.signalledAt < MEMORY_MS);
    return Math.min(settings.timeoutMs, isLearnt ? this.signalMs : Infinity);
  }

  private isOverdue(queueMs: number): boolean {
    return this.isMissed || this.waitedMs > (this.roundTripMs ?? 0) + queueMs * OVERDUE;
  }
}

/** A lone command that was slow passes for a long round trip, so no more than this of one is allowed for. */
const LONGEST_ROUND_TRIP_MS = 1000;

/** A limit that suits a server nearby, with time added for this many round trips to one that is not. */
export function allowingFor(roundTrips: number, roundTripMs: number | undefined, limitMs: number): number {
  return limitMs + roundTrips * Math.min(roundTripMs ?? 0, LONGEST_ROUND_TRIP_MS);
}
