import { slotwiseNames } from '../../clients';
import { percent, table, whole } from '../../table';
import { RATES, REPLY_BYTES, SURGE_SECONDS, TIMEOUT_MS } from './load';
import type { Outcome, Overload } from './trial';

const LIMITS = { served: 0.5, recoveryMs: 2000 };

export const OVERLOAD_TITLE =
  `a link that carries ${RATES.capacity} replies of ${REPLY_BYTES / 1000} KB a second is offered ` +
  `${whole.format(RATES.surge)} gets a second for ${SURGE_SECONDS} s, then ${RATES.calm}, ` +
  `with a timeout of ${TIMEOUT_MS} ms`;

const recovery = (ms: number | 'never'): string => (ms === 'never' ? '**no recovery**' : whole.format(ms));

export function formatOverload({ outcomes }: Overload): string {
  const rows = outcomes.map((outcome) =>
    'crash' in outcome
      ? [outcome.client, '-', '-', `**crashed**: ${outcome.crash}`]
      : [outcome.client, percent(outcome.served), percent(outcome.worstSecond), recovery(outcome.recoveryMs)],
  );
  return table(['client', 'served in time', 'in the worst second', 'ms to recover'], rows);
}

/** Each limit that a client broke, in words. The peers are held to none. */
export function findOverloadMisses(outcome: Outcome): string[] {
  if (!slotwiseNames.includes(outcome.client)) return [];
  if ('crash' in outcome) return ['crashed'];
  const { worstSecond, recoveryMs } = outcome;
  const misses: string[] = [];
  if (worstSecond < LIMITS.served)
    misses.push(`served in the worst second: ${percent(worstSecond)}, at least ${percent(LIMITS.served)}`);
  if (recoveryMs === 'never' || recoveryMs > LIMITS.recoveryMs)
    misses.push(`ms to recover: ${recovery(recoveryMs)}, limit ${whole.format(LIMITS.recoveryMs)}`);
  return misses;
}
