import { randomBytes } from 'node:crypto';
import { tagFor } from '../../protocol/slot';

const LEDGER_START = 'slotwise:ledger:{';

/** A ledger outlives a write's deadline by this much. */
const SPARE_LIFE_MS = 60_000;
/** The deadline that a ledger allows for when a call has none. */
const LONGEST_DEADLINE_MS = 6 * 3_600_000;

/** The client's side of one hash of receipts. */
export class Ledger {
  /** The number of the latest write that is on its way, or -1. */
  lastInFlight = -1;
  /** It never shrinks, so that a call with a short deadline cannot cut short the cover of one with a long one. */
  private lifeMs = 0;
  /** The hash is sure to live until then, unless it is evicted or flushed. */
  private safeUntil = 0;
  private next = 0;
  private lowest = 0;
  private readonly unsettled = new Set<number>();

  constructor(readonly name: string) {}

  /** The lowest number whose call has not settled. No receipt below it will be asked for. */
  get watermark(): number {
    while (this.lowest < this.next && !this.unsettled.has(this.lowest)) this.lowest++;
    return this.lowest;
  }

  get backlog(): number {
    return this.unsettled.size;
  }

  /** The time to live that a write with this deadline gives it. */
  lifeFor(timeoutMs: number): number {
    this.lifeMs = Math.max(this.lifeMs, 2 * Math.min(timeoutMs, LONGEST_DEADLINE_MS) + SPARE_LIFE_MS);
    return this.lifeMs;
  }

  noteRenewal(until: number): void {
    this.safeUntil = Math.max(this.safeUntil, until);
  }

  /** A write that is lost on the way renews nothing, so the hash must already outlast its deadline. */
  outlasts(time: number, timeoutMs: number): boolean {
    return this.safeUntil > time + Math.min(timeoutMs, LONGEST_DEADLINE_MS);
  }

  takeNumber(): number {
    this.unsettled.add(this.next);
    return this.next++;
  }

  settle(number: number): void {
    this.unsettled.delete(number);
  }
}

/** One client's ledgers. */
export class Ledgers {
  /** By slot, those that are known to have been created. */
  readonly current = new Map<number, Ledger>();
  /** By slot, how many of its writes are going as plain ones. */
  private readonly unprotected = new Map<number, number>();
  private clientId: string | undefined = undefined;
  private epoch = 0;

  /** A ledger under a name that has never been used. */
  draft(slot: number): Ledger {
    this.clientId ??= randomBytes(12).toString('base64url');
    return new Ledger(`${LEDGER_START}${tagFor(slot)}}${this.clientId}:${this.epoch++}`);
  }

  hasUnprotected(slot: number): boolean {
    return this.unprotected.has(slot);
  }

  countUnprotected(slot: number, change: 1 | -1): void {
    const count = (this.unprotected.get(slot) ?? 0) + change;
    if (count === 0) this.unprotected.delete(slot);
    else this.unprotected.set(slot, count);
  }
}

export function isLedger(key: string | Buffer): boolean {
  return (typeof key === 'string' ? key : key.toString('latin1', 0, LEDGER_START.length)).startsWith(
    LEDGER_START,
  );
}
