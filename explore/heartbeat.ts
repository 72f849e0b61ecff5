import { setInterval } from 'node:timers';
import { now } from './history';

const BEAT_MS = 50;
const STALL_MS = 150;

/** Calls `onBeat` all the time, with the time of the last beat if this process has stood still since. */
export function startHeartbeat(onBeat: (stalledSince: number | undefined) => void): NodeJS.Timeout {
  let last = now();
  return setInterval(() => {
    const previous = last;
    last = now();
    onBeat(last - previous > STALL_MS ? previous : undefined);
  }, BEAT_MS);
}
