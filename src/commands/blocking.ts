import { findOption, OPTIONS } from './options';
import type { Row } from './row';
import type { CommandSpec } from './spec';
import { numberOf } from './tokens';

/** Where a blocking command's timeout is. */
export interface Blocking {
  /** An index (negative: from the end), the `BLOCK` option, or `'unknown'` for a module's command. */
  readonly at: number | 'BLOCK' | 'unknown';
  readonly unitMs: number;
}

const LAST_IN_SECONDS: Blocking = { at: -1, unitMs: 1000 };
const FIRST_IN_SECONDS: Blocking = { at: 0, unitMs: 1000 };
const LAST_IN_MS: Blocking = { at: -1, unitMs: 1 };
const BLOCK_OPTION: Blocking = { at: 'BLOCK', unitMs: 1 };
const UNKNOWN: Blocking = { at: 'unknown', unitMs: 1 };

const TIMEOUTS: Readonly<Record<string, Blocking>> = {
  BLMOVE: LAST_IN_SECONDS,
  BLMPOP: FIRST_IN_SECONDS,
  BLPOP: LAST_IN_SECONDS,
  BRPOP: LAST_IN_SECONDS,
  BRPOPLPUSH: LAST_IN_SECONDS,
  BZMPOP: FIRST_IN_SECONDS,
  BZPOPMAX: LAST_IN_SECONDS,
  BZPOPMIN: LAST_IN_SECONDS,
  WAIT: LAST_IN_MS,
  WAITAOF: LAST_IN_MS,
  XREAD: BLOCK_OPTION,
  XREADGROUP: BLOCK_OPTION,
};

export function blockingOf(name: string, row: Row): Blocking | undefined {
  return TIMEOUTS[name] ?? (row.blocking && UNKNOWN);
}

/**
 * How long this call may block: `undefined` if it does not, `Infinity` if without limit. It is 0 when the
 * timeout cannot be read: the call still needs a connection to itself, but earns no more time.
 */
export function blockingMs(spec: CommandSpec, args: readonly unknown[]): number | undefined {
  if (spec.blocking === undefined) return undefined;
  if (spec.blocking.at === 'unknown') return 0;
  const at = timeoutPosition(spec.blocking.at, args);
  if (at === undefined) return undefined;
  const timeout = numberOf(args[at]);
  if (timeout === 0) return Infinity;
  return timeout > 0 && timeout < Infinity ? Math.ceil(timeout * spec.blocking.unitMs) : 0;
}

/** Redis 6.2 rounds a timeout down to milliseconds, and takes 0 for no limit. */
const SHORTEST_WAIT_MS = 10;

/** The arguments of a call whose `blockingMs` is finite and above 0, with another timeout. */
export function withBlockingMs<T>(spec: CommandSpec, args: readonly T[], ms: number): (T | string)[] {
  const { at, unitMs } = spec.blocking as Blocking & { at: number | 'BLOCK' };
  const timeout = String(Math.max(ms, SHORTEST_WAIT_MS) / unitMs);
  return (args as readonly (T | string)[]).with(timeoutPosition(at, args) as number, timeout);
}

function timeoutPosition(at: number | 'BLOCK', args: readonly unknown[]): number | undefined {
  if (at !== 'BLOCK') return at < 0 ? args.length + at : at;
  const position = findOption(OPTIONS.XREAD, args, 'BLOCK');
  return position < 0 ? undefined : position;
}
