import { randomBytes } from 'node:crypto';
import { now } from '../../base/timers';
import { tagFor } from '../../protocol/slot';
import type { Request } from '../../routing/request';

const LEDGER_START = 'slotwise:ledger:{';

/** A ledger outlives a write's deadline by this much. */
const SPARE_LIFE_MS = 60_000;
/** The deadline that a ledger allows for when a call has none. */
const LONGEST_DEADLINE_MS = 6 * 3_600_000;

/** The client's side of one hash of receipts. It serves one connection, until one of its groups is refused. */
export class Ledger {
  /** It has never been used, so a ledger that has vanished cannot pass for one with no receipt. */
  readonly name: string;
  state: 'opening' | 'open' | 'abandoned' = 'opening';
  isSwept = false;
  /** Why it could not be opened. */
  refusal: Error | undefined = undefined;
  /** The numbers of the latest groups that were written and answered, and of the latest whose receipt was dropped. */
  written = 0;
  answered = 0;
  dropped = 0;
  /** It never shrinks, so that a call with a short deadline cannot cut short the cover of one with a long one. */
  lifeMs: number;
  /** The hash is sure to live until then, unless it is evicted or flushed. */
  safeUntil: number;

  constructor(
    readonly slot: number,
    timeoutMs: number,
  ) {
    this.name = nameIn(slot, randomBytes(12).toString('base64url'));
    this.lifeMs = lifeFor(timeoutMs);
    this.safeUntil = now() + this.lifeMs;
  }

  /** Whether it can take this write. One that is lost renews nothing, so the hash must already outlast its deadline. */
  admits({ expiresAt, settings: { timeoutMs } }: Request): boolean {
    // A large batch's later pieces have no deadline yet.
    const isCovered = expiresAt > 0 && expiresAt <= this.safeUntil;
    if (!isCovered && now() + Math.min(timeoutMs, LONGEST_DEADLINE_MS) > this.safeUntil) return false;
    this.lifeMs = Math.max(this.lifeMs, lifeFor(timeoutMs));
    return true;
  }
}

function lifeFor(timeoutMs: number): number {
  return 2 * Math.min(timeoutMs, LONGEST_DEADLINE_MS) + SPARE_LIFE_MS;
}

/** A key in this slot that the ACL rule for ledgers covers. */
export function nameIn(slot: number, rest = ''): string {
  return `${LEDGER_START}${tagFor(slot)}}${rest}`;
}

export function isLedger(key: string | Buffer): boolean {
  return (typeof key === 'string' ? key : key.toString('latin1', 0, LEDGER_START.length)).startsWith(
    LEDGER_START,
  );
}
