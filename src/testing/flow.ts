import type { Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Sender, Wire } from './wire';

/** What the network does to a flow at this moment. */
export interface Conditions {
  wire(): Wire;
  /** Nothing arrives, not even a close, until this turns false. */
  isCutOff(): boolean;
  /** Bytes vanish. A close still arrives. */
  isLossy(): boolean;
}

interface Packet {
  bytes: Buffer;
  /** When it came in, or when it left if it had to wait for bandwidth. */
  since: number;
}

const RESET_PROBE_MS = 20;
const NO_BYTES = Buffer.alloc(0);

/** Resolves once the flows have seen the closes and resets that came before the call. */
export async function noticeCloses(): Promise<void> {
  await sleep(2 * RESET_PROBE_MS);
  await nextTurn().then(nextTurn);
}

/** One direction of a relayed connection. Bytes wait for bandwidth, then for the delay, always in order. */
export class Flow implements Sender {
  private waiting: Packet[] = [];
  private flying: Packet[] = [];
  private heldBytes = 0;
  /** How and when the source stopped. The sink learns of it behind the bytes. */
  private ending: { how: 'end' | 'destroy'; since: number } | undefined;
  private isAbandoned = false;
  private arrival: NodeJS.Timeout | undefined;
  private probe: NodeJS.Timeout | undefined;

  constructor(
    private readonly source: Socket,
    private readonly sink: Socket,
    private readonly conditions: Conditions,
  ) {
    source.on('data', (bytes: Buffer) => this.accept(bytes));
    source.on('end', () => this.end());
    source.on('error', () => this.reset());
    source.on('close', () => clearInterval(this.probe));
    sink.on('drain', () => this.regulate());
    sink.on('close', () => this.abandon());
  }

  get nextBytes(): number {
    const [next] = this.waiting;
    return next && !this.conditions.isCutOff() ? next.bytes.length : 0;
  }

  get isBackedUp(): boolean {
    return this.source.isPaused() && !this.sink.writableNeedDrain;
  }

  transmit(count: number, sentAt: number): void {
    const next = this.waiting[0] as Packet;
    this.flying.push({ bytes: next.bytes.subarray(0, count), since: Math.max(sentAt, next.since) });
    next.bytes = next.bytes.subarray(count);
    if (next.bytes.length === 0) this.waiting.shift();
    this.awaitArrival();
  }

  /** Must be called when the conditions have changed. */
  refresh(): void {
    clearTimeout(this.arrival);
    this.arrival = undefined;
    this.advance();
  }

  /** Closes the sink for writing, behind the bytes. In a partition, the sender has given those up. */
  end(): void {
    if (this.conditions.isCutOff()) this.dropHeld();
    this.ending ??= { how: 'end', since: performance.now() };
    this.advance();
  }

  private reset(): void {
    this.dropHeld();
    this.ending = { how: 'destroy', since: performance.now() };
    this.refresh();
  }

  /** With no sink, the source is still read, or it would never be seen to close. */
  private abandon(): void {
    this.isAbandoned = true;
    this.dropHeld();
    this.refresh();
  }

  private dropHeld(): void {
    this.waiting = [];
    this.flying = [];
    this.heldBytes = 0;
  }

  private accept(bytes: Buffer): void {
    if (this.isAbandoned || this.source.destroyed || this.conditions.isLossy()) return;
    if (this.heldBytes === 0 && !this.conditions.wire().isShaped && !this.conditions.isCutOff()) {
      if (!this.sink.write(bytes)) this.regulate();
      return;
    }
    this.waiting.push({ bytes, since: performance.now() });
    this.heldBytes += bytes.length;
    this.advance();
  }

  private advance(): void {
    if (this.isAbandoned) this.ending = undefined;
    else if (!this.conditions.isCutOff()) {
      const wire = this.conditions.wire();
      if (!wire.isLimited) for (const packet of this.waiting.splice(0)) this.flying.push(packet);
      else if (this.waiting.length > 0) wire.join(this);
      this.deliver(performance.now() - wire.delayMs);
      this.awaitArrival();
    }
    this.regulate();
  }

  private deliver(sentBy: number): void {
    const early = this.flying.findIndex(({ since }) => since > sentBy);
    const due = this.flying.splice(0, early === -1 ? this.flying.length : early);
    if (due.length > 0) {
      const bytes = Buffer.concat(due.map((packet) => packet.bytes));
      this.heldBytes -= bytes.length;
      if (!this.conditions.isLossy()) this.sink.write(bytes);
    }
    if (this.heldBytes > 0 || !this.ending || this.ending.since > sentBy) return;
    this.sink[this.ending.how]();
    this.ending = undefined;
  }

  private awaitArrival(): void {
    const next = this.heldBytes > 0 ? this.flying[0] : this.ending;
    if (!next || this.arrival) return;
    const waitMs = next.since + this.conditions.wire().delayMs - performance.now();
    this.arrival = setTimeout(() => this.refresh(), Math.max(1, waitMs));
  }

  /** Reads the source only while there is room for what it sends. */
  private regulate(): void {
    const isWindowFull = this.heldBytes > 0 && this.heldBytes > this.conditions.wire().windowBytes;
    if (isWindowFull || this.sink.writableNeedDrain) this.source.pause();
    else this.source.resume();

    // Reading finds a reset only behind all that the kernel has buffered. An empty write finds it at once.
    if (this.heldBytes > 0 && !this.source.destroyed) {
      if (isWindowFull) this.probe ??= setInterval(() => this.probeForReset(), RESET_PROBE_MS);
    } else if (this.probe) {
      clearInterval(this.probe);
      this.probe = undefined;
    }
  }

  private probeForReset(): void {
    if (this.source.writable && this.source.writableLength === 0) this.source.write(NO_BYTES);
  }
}
