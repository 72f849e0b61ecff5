import { preciseNow } from '../base/timers';

/** The two clocks are read one after the other, and one of them in whole milliseconds. */
const JITTER_MS = 2;

let wallLead = Date.now() - preciseNow();
let frozenMs = 0;

/**
 * Milliseconds on a monotonic clock that also counts the time for which the process was frozen. Only the wall
 * clock shows that, so its jumps forward are added. One that has another cause merely ages the cache early.
 */
export function cacheTime(): number {
  const monotonic = preciseNow();
  const jumpMs = Date.now() - monotonic - wallLead;
  if (Math.abs(jumpMs) > JITTER_MS) {
    wallLead += jumpMs;
    frozenMs += Math.max(jumpMs, 0);
  }
  return Math.ceil(monotonic + frozenMs);
}
