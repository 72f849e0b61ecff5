import { quantile } from '../../bench/figures';
import type { Breach, Usage } from '../history';
import type { Timeline } from './timeline';

/** How far each may rise and be flat. Sockets and timers vary with the calls in flight and the leases lately used. */
const ALLOWED_RISE: Usage = { heap: 512 * 1024, external: 512 * 1024, sockets: 12, timers: 12 };
const FEWEST_SAMPLES = 20;

export function* checkNuisances(timeline: Timeline): Iterable<Breach> {
  for (const { client, check, detail, at } of timeline.eventsOf('nuisance'))
    yield { promise: 8, check, at, detail: `${client}: ${detail}` };
}

/** Compares the last quarter of a long run with the second. In the first, code is still being compiled. */
export function* checkMemory(timeline: Timeline): Iterable<Breach> {
  for (const { id } of timeline.history.plan.clients) {
    const samples = timeline.eventsOf('usage', id);
    if (samples.length < FEWEST_SAMPLES) continue;
    const quarter = samples.length / 4;
    for (const [name, allowed] of Object.entries(ALLOWED_RISE) as [keyof Usage, number][]) {
      const values = samples.map(({ usage }) => usage[name]);
      const median = (nth: number): number =>
        quantile(values.slice(Math.floor(quarter * (nth - 1)), Math.ceil(quarter * nth)), 0.5);
      const detail = `${id}: ${name} rose from ${median(2)} to ${median(4)}`;
      if (median(4) - median(2) > allowed)
        yield { promise: 8, check: 'memory grew', at: timeline.history.end, detail };
    }
  }
}
