import type { ClientName } from '../clients';
import { auditLists, type Lists } from './audit';
import type { Incident, Outage } from './incidents';
import { keyOf, type Write } from './writes';

/** What one client reported through one fault, set against what the servers hold. Counts are of writes. */
export interface Tally {
  readonly client: ClientName;
  readonly writes: number;
  readonly errors: number;
  /** A peer's errors state no outcome, so they are in neither. */
  readonly unknown: number;
  readonly notApplied: number;
  readonly firstError: string | undefined;
  /** Errors on lists whose primary was not lost, where one was. */
  readonly otherShards: number | undefined;
  /** Errors of writes that no cut connection can have carried, where connections were cut. */
  readonly offTheWire: number | undefined;
  readonly doubled: number;
  /** Acknowledged but missing, other than the unreplicated. */
  readonly lost: number;
  /** Acknowledged, in the lost primary's own log, and missing from its successor. No client can prevent it. */
  readonly unreplicated: number;
  readonly phantom: number;
  readonly reordered: number;
  /** Stored, but answered with something other than the length that it gave the list. */
  readonly wrongReplies: number;
  readonly unsettled: number;
  readonly crash: string | undefined;
  /** From the end of the outage to the first success on the shard that took longest. */
  readonly recoveryMs: number | 'never' | undefined;
}

export interface Account {
  readonly client: ClientName;
  /** By list, then by number. */
  readonly writes: Write[][];
  readonly crash: string | undefined;
}

/** A client goes on writing to a closed connection until its process next runs and sees the close. */
const NOTICE_MS = 25;
/** A reply that left a server just before it died can be read this much later, and is no sign of recovery. */
const LAST_REPLY_MS = 1000;

const succeeded = ({ settledAt, error }: Write): boolean => settledAt !== undefined && !error;

function wasOnTheWire({ list, issuedAt, settledAt = Infinity }: Write, cut: Outage): boolean {
  return cut.lists.has(list) && issuedAt < cut.until + NOTICE_MS && settledAt > cut.from;
}

function timeToRecover(successes: Write[], outages: Outage[]): number | 'never' {
  let slowest = 0;
  for (const { lists, from, until } of outages) {
    let first = Infinity;
    for (const { list, settledAt = 0 } of successes) {
      if (lists.has(list) && settledAt > from + LAST_REPLY_MS) first = Math.min(first, settledAt);
    }
    slowest = Math.max(slowest, first - until);
  }
  return slowest === Infinity ? 'never' : Math.ceil(slowest);
}

export function tally({ client, writes: byList, crash }: Account, stored: Lists, incident: Incident): Tally {
  const { cuts, outages, ranOnLostPrimary } = incident;
  const outcomeOf = (write: Write) => (succeeded(write) ? 'applied' : write.error?.outcome);
  const outcomes = new Map(byList.map((writes, list) => [keyOf(client, list), writes.map(outcomeOf)]));
  const { lost, doubled, phantom, reordered } = auditLists(outcomes, stored);
  const unreplicated = lost.filter((name) => ranOnLostPrimary?.has(name)).length;

  const writes = byList.flat();
  const successes = writes.filter(succeeded);
  const failures = writes.filter(({ error }) => error).sort((a, b) => a.issuedAt - b.issuedAt);
  const failed = (test: (write: Write) => boolean): number => failures.filter(test).length;
  const isMisanswered = ({ list, number, reply }: Write): boolean => {
    const items = stored.get(keyOf(client, list)) ?? [];
    return items.includes(number) && (typeof reply !== 'number' || items[reply - 1] !== number);
  };

  return {
    client,
    writes: writes.length,
    errors: failures.length,
    unknown: failed((write) => outcomeOf(write) === 'unknown'),
    notApplied: failed((write) => outcomeOf(write) === 'not-applied'),
    firstError: failures[0]?.error?.message,
    otherShards: ranOnLostPrimary && failed(({ list }) => !outages?.some(({ lists }) => lists.has(list))),
    offTheWire: cuts && failed((write) => !cuts.some((cut) => wasOnTheWire(write, cut))),
    doubled: doubled.length,
    lost: lost.length - unreplicated,
    unreplicated,
    phantom: phantom.length,
    reordered: reordered.length,
    wrongReplies: successes.filter(isMisanswered).length,
    unsettled: writes.length - successes.length - failures.length,
    crash,
    recoveryMs: outages && timeToRecover(successes, outages),
  };
}
