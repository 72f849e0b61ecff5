export const KEY = 'overload';
export const REPLY_BYTES = 10_000;
export const TIMEOUT_MS = 300;

/** In gets a second: what the link carries, and what it is offered. */
export const RATES = { capacity: 200, surge: 1000, calm: 20 };
export const SURGE_SECONDS = 6;

/** Calls succeed steadily once none has missed for this long. */
export const STEADY_MS = 3000;
/** How long after the surge a client has to get there. */
export const WATCH_MS = 45_000;

/** Times are in milliseconds from the start of the surge. */
export interface Get {
  readonly issuedAt: number;
  /** Set only if the whole value came within the timeout. */
  servedAt?: number;
}

/** How many gets are due by that time. */
export function getsDueBy(ms: number): number {
  const surgeSeconds = Math.min(ms / 1000, SURGE_SECONDS);
  return surgeSeconds * RATES.surge + (ms / 1000 - surgeSeconds) * RATES.calm;
}
