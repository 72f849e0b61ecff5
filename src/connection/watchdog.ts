import type { Address } from '../base/address';
import { afterPoll } from '../base/stalls';
import { clearInterval, setInterval } from '../base/timers';
import { allowingFor } from './congestion';
import type { Connection } from './connection';
import { type ClientIdentity, Probe } from './probe';
import type { ConnectionSettings } from './socket';

/** Time is counted in ticks, which cannot bunch up, so a stall of our own event loop is not taken for silence. */
const TICK_MS = 100;

// These suit a server nearby. Round trips are added to each.
const SILENT_MS = 400;
/** How long a probe has to show that the node lives, before a replaced node is given up. */
const PROBE_MS = 600;
/** How long a probe that has logged in has to answer. It may be waiting out a pause, or have died as well. */
const ANSWER_MS = 1500;
/** How long the old connection has to follow an answered probe. */
const GRACE_MS = 400;
/** How long replies that nobody waits for any more may hold up the others. */
const UNWANTED_MS = 500;

/** The grace where a pause cannot be ruled out. A planned failover pauses for 10 s at most, and on Redis 6.2 for all of that. */
const PAUSE_MS = 11_000;
/** So few bytes go in one packet. More than the kernel's buffer holds would show as progress. */
const PACKET = 1400;
const KERNEL_BUFFER = 8 << 20;

/** `silent`: replies are overdue, and the node is not seen working on them. `unresponsive`: nor does it serve a probe. */
export type Responsiveness = 'responsive' | 'silent' | 'unresponsive';

export interface WatchdogTarget {
  readonly address: Address;
  /** Whether the cluster has given this node's slots to another. */
  readonly replaced: boolean;
  /** Whether a false alarm would lose no write, so that one answer to the probe is proof enough. */
  readonly carriesNoWrites: boolean;
  onResponsivenessChange(): void;
  /** Called on each tick of a silence. */
  whileSilent(silentMs: number): void;
  /** The connection is taken up with replies that nobody waits for, and ending it would lose no write. */
  onClogged(): void;
}

/**
 * Notices that a connection's replies are overdue, and finds out whether to wait. A far, busy, paused or frozen
 * server is waited for, unless it has been replaced. The connection is dead only if the server does nothing for it,
 * while a fresh one is served and carries as much.
 */
export class Watchdog {
  responsiveness: Responsiveness = 'responsive';
  /** Whether the connection is logged in. Until then `connectTimeoutMs` ends it, and a probe would tell nothing. */
  established = false;
  identity: ClientIdentity | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private seen = 0;
  private silentMs = 0;
  private unwantedMs = 0;
  private replacedMs = 0;
  /** Whether an earlier probe found the node alive during this silence. */
  private wasAlive = false;
  private probe: Probe | undefined = undefined;
  /** What the probe had received at the last tick, and how long it is since any probe received more. */
  private probeSeen = 0;
  private probeQuietMs = 0;

  constructor(
    private readonly connection: Connection,
    private readonly settings: ConnectionSettings,
    private readonly target: WatchdogTarget,
  ) {
    this.sleep();
  }

  stop(): void {
    clearInterval(this.timer);
    this.endSilence();
  }

  /** Gives up the connection if its node has been replaced and shows no sign of life. */
  checkReplaced(): void {
    const { connection } = this;
    if (!this.target.replaced || this.responsiveness === 'responsive' || connection.progress !== this.seen)
      return;
    if (this.silentMs < this.limit(SILENT_MS + PROBE_MS, 6)) return;
    if ((this.wasAlive || this.probe?.isAlive) && this.replacedMs < PAUSE_MS) return;
    connection.abandon('the node stopped answering, and the cluster has replaced it');
  }

  /** To the nearest tick, so that a server nearby is given the limit as it stands. */
  private limit(nearbyMs: number, roundTrips: number): number {
    return allowingFor(roundTrips, this.connection.congestion.roundTripMs, nearbyMs - TICK_MS / 2);
  }

  /** No timer runs while the connection is idle. */
  private sleep(): void {
    clearInterval(this.timer);
    this.connection.onNextWrite = () => {
      this.seen = this.connection.progress;
      // The tick waits for one poll of the sockets, which may hold the replies.
      this.timer = setInterval(() => afterPoll(() => this.tick()), TICK_MS).unref();
    };
  }

  private tick(): void {
    const { connection } = this;
    if (connection.failure !== undefined) return;
    if (connection.progress !== this.seen || connection.oldest === undefined) {
      this.onProgress();
      return;
    }
    this.silentMs += TICK_MS;
    if (this.silentMs < this.limit(SILENT_MS, 2)) return;
    if (this.established) this.investigate();
    else this.report('silent');
  }

  private onProgress(): void {
    const { connection } = this;
    const { oldest } = connection;
    this.seen = connection.progress;
    this.unwantedMs = oldest?.settled ? this.unwantedMs + this.silentMs + TICK_MS : 0;
    this.endSilence();
    if (oldest === undefined) this.sleep();
    this.report('responsive');
    if (this.unwantedMs >= this.limit(UNWANTED_MS, 4) && connection.awaitsOnlyReads && connection.owesReplies)
      this.target.onClogged();
  }

  private investigate(): void {
    const { connection } = this;
    const probe = this.currentProbe();
    const isQuiet = probe.isAsking && this.probeQuietMs >= this.limit(TICK_MS * 2, 4);
    const isWorking = probe.seesWork && !(probe.isAsking && this.probeQuietMs >= this.limit(SILENT_MS, 2));
    this.replacedMs = this.target.replaced ? this.replacedMs + TICK_MS : 0;
    this.report(isWorking ? 'responsive' : isQuiet || probe.isRefusing ? 'unresponsive' : 'silent');
    this.target.whileSilent(this.silentMs);
    if (connection.failure !== undefined) return;
    if (this.isDead(probe)) connection.abandon('it went silent, though the node answers on a new one');
    else this.checkReplaced();
  }

  private currentProbe(): Probe {
    const progress = this.probe?.connection.progress ?? 0;
    const isHeard = progress !== this.probeSeen && this.probe?.hasFailed === false;
    this.probeQuietMs = isHeard || this.probe === undefined ? 0 : this.probeQuietMs + TICK_MS;
    // A probe may have died in silence too.
    const patienceMs = Math.ceil(this.patienceWith(this.probe) / TICK_MS) * TICK_MS;
    const isAwaited = this.probe?.hasFailed || (this.probe?.isAsking && !this.probe.connection.failure);
    if (isAwaited && this.probeQuietMs > 0 && this.probeQuietMs % patienceMs === 0) this.endProbe();
    const owed = Math.min(this.connection.congestion.oldestBytes, KERNEL_BUFFER);
    const mustCarry = owed > PACKET ? 2 * owed : 0;
    this.probe ??= new Probe(this.target.address, this.settings, this.connection, this.identity, mustCarry);
    this.probeSeen = this.probe.connection.progress;
    return this.probe;
  }

  /** How long a probe may go unheard before another is dialled. */
  private patienceWith(probe: Probe | undefined): number {
    if (probe?.hasFailed) return SILENT_MS;
    return probe?.isAlive && probe.mustCarry === 0
      ? this.limit(ANSWER_MS, 4)
      : this.settings.connectTimeoutMs;
  }

  /** Has the probe ask again when that is due. The node must be idle both before and after the grace. */
  private isDead(probe: Probe): boolean {
    if (probe.connection.failure) return !probe.hasFailed && this.probeQuietMs > PAUSE_MS;
    if (probe.isAsking) return false;
    const { oldest } = this.connection;
    // Only the server can tell work in the background from a dead socket, and it may be unwilling to.
    const mayBeWorking = !probe.seesConnection && oldest?.spec?.runsInBackground && !oldest.settled;
    if (probe.idleChecks > (this.target.carriesNoWrites ? 0 : 1) && !mayBeWorking) return true;
    const graceMs = this.limit(GRACE_MS - TICK_MS, 1) + (probe.mayBePaused ? PAUSE_MS : 0);
    if (probe.isRefusing || this.probeQuietMs >= graceMs) void probe.check();
    return false;
  }

  private report(responsiveness: Responsiveness): void {
    if (responsiveness === this.responsiveness) return;
    this.responsiveness = responsiveness;
    this.target.onResponsivenessChange();
  }

  private endSilence(): void {
    this.endProbe();
    this.silentMs = 0;
    this.replacedMs = 0;
    this.wasAlive = false;
  }

  private endProbe(): void {
    this.wasAlive ||= this.probe?.isAlive === true;
    this.probe?.connection.destroy();
    this.probe = undefined;
  }
}
