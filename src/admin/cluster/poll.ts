import { setTimeout as sleep } from 'node:timers/promises';
import { SlotwiseError } from '../../base/errors';

/** What still stands in the way, or `undefined` once nothing does. */
export type Obstacle = string | undefined;

/** Outlasts a failover, and one retry of it, on default server settings. */
const DEFAULT_TIMEOUT_MS = 60_000;
const LONGEST_PAUSE_MS = 25;

export async function waitFor(
  goal: string,
  findObstacle: () => Promise<Obstacle>,
  timeoutMs = DEFAULT_TIMEOUT_MS,
  longestPauseMs = LONGEST_PAUSE_MS,
): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 1; ; pauseMs = Math.min(2 * pauseMs, longestPauseMs)) {
    const obstacle = await findObstacle();
    if (obstacle === undefined) return;
    if (performance.now() > deadline) {
      const message = `Waited ${timeoutMs} ms for ${goal}, but ${obstacle}.`;
      throw new SlotwiseError('TIMEOUT', message, { outcome: 'unknown' });
    }
    await sleep(pauseMs);
  }
}

/** To be called only where the cluster can be left as it is. */
export function stopIfAborted(signal: AbortSignal | undefined): void {
  if (!signal?.aborted) return;
  const message = 'Stopped between two steps, as asked. What was done stays done.';
  throw new SlotwiseError('ABORTED', message, { outcome: 'partial', cause: signal.reason });
}
