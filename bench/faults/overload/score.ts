import { type Get, RATES, STEADY_MS, SURGE_SECONDS, TIMEOUT_MS } from './load';

export interface Score {
  /** The share of the link's capacity that was served in time, over the whole surge. */
  readonly served: number;
  readonly worstSecond: number;
  /** From the fall of the load to the first get of a steady run of successes. */
  readonly recoveryMs: number | 'never';
}

export function score(gets: readonly Get[]): Score {
  const shares = Array.from(
    { length: SURGE_SECONDS },
    (_, second) =>
      gets.filter(({ servedAt = Infinity }) => Math.floor(servedAt / 1000) === second).length /
      RATES.capacity,
  );
  return {
    served: shares.reduce((sum, share) => sum + share) / SURGE_SECONDS,
    worstSecond: Math.min(...shares),
    recoveryMs: recoveryOf(gets),
  };
}

export function recoveryOf(gets: readonly Get[]): Score['recoveryMs'] {
  const fellAt = SURGE_SECONDS * 1000;
  // The latest gets may yet be served.
  const judgedUntil = (gets.at(-1)?.issuedAt ?? 0) - TIMEOUT_MS;
  const lastMiss = gets.findLastIndex(
    ({ issuedAt, servedAt }) => issuedAt <= judgedUntil && servedAt === undefined,
  );
  const steadyFrom = Math.max(fellAt, gets[lastMiss + 1]?.issuedAt ?? Infinity);
  return judgedUntil - steadyFrom >= STEADY_MS ? steadyFrom - fellAt : 'never';
}
