import { slotwiseNames } from '../clients';
import type { Tally } from './tally';

/** What slotwise is held to in one fault, beyond what `findMisses` asks in all of them. */
export interface Limits {
  /** The most errors on default options, or that only writes on a cut connection may fail. */
  readonly errors: number | 'on the wire';
  readonly errorsExactlyOnce: number;
  readonly inOrder?: boolean;
  readonly recoveryMs?: number;
  readonly sparesOtherShards?: boolean;
}

/** Each limit that a client broke, in words. The peers are held to none. */
export function findMisses(tally: Tally, limits: Limits): string[] {
  if (!slotwiseNames.includes(tally.client)) return [];
  const misses: string[] = [];
  const atMost = (limit: number, found: number | string | undefined, what: string): void => {
    if (typeof found !== 'number' || found > limit) misses.push(`${what}: ${found}, limit ${limit}`);
  };

  if (tally.crash) misses.push('crashed');
  if (tally.writes === 0) misses.push('issued no write');
  atMost(0, tally.doubled, 'doubled');
  atMost(0, tally.lost, 'acknowledged but missing');
  atMost(0, tally.phantom, "'not-applied' but applied");
  atMost(0, tally.wrongReplies, 'wrong replies');
  atMost(0, tally.unsettled, 'unsettled');
  atMost(0, tally.errors - tally.unknown, "errors other than 'unknown'");

  const errors = tally.client === 'slotwise-once' ? limits.errorsExactlyOnce : limits.errors;
  if (errors === 'on the wire') {
    atMost(0, tally.offTheWire, 'errors of writes that were not on the wire');
    if (tally.errors === 0) misses.push('no cut caught a write, so nothing was shown');
  } else {
    atMost(errors, tally.errors, 'errors');
  }
  if (limits.inOrder) atMost(0, tally.reordered, 'reordered');
  if (limits.sparesOtherShards) atMost(0, tally.otherShards, 'errors on other shards');
  if (limits.recoveryMs !== undefined) atMost(limits.recoveryMs, tally.recoveryMs, 'ms to recover');
  return misses;
}
