import type { Address } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import { afterPoll } from '../base/stalls';
import { clearInterval, setInterval } from '../base/timers';
import { Connection, sendDirect } from './connection';
import { handshake, isRejection } from './handshake';
import type { ConnectionSettings } from './socket';

/** Time is counted in ticks, which cannot bunch up, so a stall of our own event loop is not taken for silence. */
const TICK_MS = 100;
const SILENT_TICKS = 4;
/** How long a probe has to show that the node lives, before a replaced node is given up. */
const PROBE_TICKS = 6;
/** How long the old connection has to follow an answered probe. */
const GRACE_TICKS = 3;
/** The grace where a pause cannot be ruled out. A planned failover pauses for 10 s at most, and on Redis 6.2 for all of that. */
const PAUSE_TICKS = 110;
/** A large command may still be in the kernel's buffer: up to this many bytes, leaving at this rate at worst. */
const KERNEL_BUFFER = 8 << 20;
const SLOWEST_BYTES_IN_A_TICK = 64 * 1024;

export interface WatchdogTarget {
  readonly address: Address;
  /** Whether the cluster has given this node's slots to another. */
  readonly replaced: boolean;
  /** Whether a false alarm would lose no write, so that one answer to the probe is proof enough. */
  readonly carriesNoWrites: boolean;
  onSilent(): void;
  onHeardAgain(): void;
}

/**
 * Notices that a connection's replies are overdue, and finds out whether to wait. A busy, paused or frozen
 * server is waited for, unless it has been replaced. If it serves a fresh connection, the old one is dead.
 */
export class Watchdog {
  private timer: NodeJS.Timeout | undefined = undefined;
  private seen = 0;
  private ticks = 0;
  private replacedTicks = 0;
  /** Whether an earlier probe found the node alive during this silence. */
  private wasAlive = false;
  private probe: Probe | undefined = undefined;
  /** Whether the connection is logged in. Until then `connectTimeoutMs` ends it, and a probe would tell nothing. */
  established = false;

  constructor(
    private readonly connection: Connection,
    private readonly settings: ConnectionSettings,
    private readonly target: WatchdogTarget,
  ) {
    this.sleep();
  }

  get silent(): boolean {
    return this.ticks >= SILENT_TICKS;
  }

  stop(): void {
    clearInterval(this.timer);
    this.endProbe();
    this.ticks = 0;
  }

  /** Gives up the connection if its node has been replaced and shows no sign of life. */
  checkReplaced(): void {
    const { connection } = this;
    if (!this.target.replaced || this.ticks < SILENT_TICKS + PROBE_TICKS || connection.progress !== this.seen)
      return;
    if ((this.wasAlive || this.probe?.alive) && this.replacedTicks < PAUSE_TICKS) return;
    connection.abandon('the node stopped answering, and the cluster has replaced it');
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
      const wasSilent = this.silent;
      this.seen = connection.progress;
      this.ticks = 0;
      this.replacedTicks = 0;
      this.endProbe();
      this.wasAlive = false;
      if (connection.oldest === undefined) this.sleep();
      if (wasSilent) this.target.onHeardAgain();
      return;
    }
    if (++this.ticks === SILENT_TICKS) this.target.onSilent();
    if (this.silent && this.established && connection.failure === undefined) this.investigate();
  }

  private investigate(): void {
    const { connection } = this;
    this.replacedTicks = this.target.replaced ? this.replacedTicks + 1 : 0;
    if (this.probe?.failed && this.ticks % SILENT_TICKS === 0) this.endProbe();
    this.probe ??= new Probe(this.target.address, this.settings);
    const { oldest } = connection;
    const draining = Math.min(oldest?.frame.size ?? 0, KERNEL_BUFFER) / SLOWEST_BYTES_IN_A_TICK;
    const isExcused = oldest?.runsInBackground && !oldest.settled;
    const isDead =
      this.probe.tick(GRACE_TICKS + draining) || (this.target.carriesNoWrites && this.probe.answers > 0);
    if (isDead && !isExcused) {
      connection.abandon('it went silent, though the node answers on a new one');
    } else this.checkReplaced();
  }

  private endProbe(): void {
    this.wasAlive ||= this.probe?.alive === true;
    this.probe?.connection.destroy();
    this.probe = undefined;
  }
}

/** Asks a node, on a fresh connection, whether it is serving writes. */
class Probe {
  readonly connection: Connection;
  alive = false;
  /** How often it has been seen serving, and the ticks since it last was. */
  answers = 0;
  private ticks = 0;
  private mayBePaused = false;
  private awaitsReply = true;
  private owedTicks = 0;

  constructor(
    address: Address,
    private readonly settings: ConnectionSettings,
  ) {
    this.connection = new Connection(address, settings);
    handshake(this.connection, settings).then(
      () => {
        this.alive = true;
        this.sendCheck();
      },
      () => {},
    );
  }

  get failed(): boolean {
    const { failure } = this.connection;
    return failure !== undefined && !isRejection(failure);
  }

  /** Returns whether the node was serving both before and after the old connection's grace. */
  tick(graceTicks: number): boolean {
    if (this.connection.failure) return !this.failed && ++this.ticks > graceTicks + PAUSE_TICKS;
    if (this.awaitsReply) {
      // It may have died in silence too.
      if (++this.owedTicks * TICK_MS > this.settings.connectTimeoutMs) this.connection.destroy();
      return false;
    }
    this.ticks++;
    if (this.answers > 1) return true;
    if (this.answers === 0 || this.ticks > graceTicks + (this.mayBePaused ? PAUSE_TICKS : 0))
      this.sendCheck();
    return false;
  }

  /** `PING` is answered during a pause of writes. A script waits with them, and this one does nothing. */
  private sendCheck(): void {
    this.awaitsReply = true;
    this.owedTicks = 0;
    const note = (error?: SlotwiseError): void => {
      this.awaitsReply = false;
      this.ticks = 0;
      this.answers = error?.code === 'BUSY' || error?.code === 'LOADING' ? 0 : this.answers + 1;
      this.mayBePaused = error !== undefined;
    };
    sendDirect(this.connection, ['EVAL', 'return 1', 0]).then(() => note(), note);
  }
}
