import { setTimeout as sleep } from 'node:timers/promises';
import { SlotwiseError } from '../base/errors';

/** What still stands in the way, or `undefined` once nothing does. */
export type Obstacle = string | undefined;

/** Outlasts a failover, and one retry of it, on default server settings. */
const DEFAULT_TIMEOUT_MS = 60_000;
const LONGEST_PAUSE_MS = 25;

export async function waitFor(
  goal: string,
  findObstacle: () => Promise<Obstacle>,
  timeoutMs = DEFAULT_TIMEOUT_MS,
): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 1; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    const obstacle = await findObstacle();
    if (obstacle === undefined) return;
    if (performance.now() > deadline) {
      const message = `Waited ${timeoutMs} ms for ${goal}, but ${obstacle}.`;
      throw new SlotwiseError('TIMEOUT', message, { outcome: 'unknown' });
    }
    await sleep(pauseMs);
  }
}
