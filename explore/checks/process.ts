import type { Breach, Usage } from '../history';
import type { Timeline } from './timeline';

/** How far each may rise and be flat. The heap takes in code whenever a kind of fault first comes. */
const ALLOWED_RISE: Usage = { heap: 1536 * 1024, external: 512 * 1024, sockets: 12, timers: 12 };
const FEWEST_SAMPLES = 80;

export function* checkNuisances(timeline: Timeline): Iterable<Breach> {
  for (const { client, check, detail, at } of timeline.eventsOf('nuisance'))
    yield { promise: 8, check, at, detail: `${client}: ${detail}` };
}

/** Compares the calmest moment of a long run's last quarter with that of its second. The first is for warming up. */
export function* checkMemory(timeline: Timeline): Iterable<Breach> {
  for (const { id } of timeline.history.plan.clients) {
    const samples = timeline.eventsOf('usage', id);
    if (samples.length < FEWEST_SAMPLES) continue;
    const quarter = samples.length / 4;
    for (const [name, allowed] of Object.entries(ALLOWED_RISE) as [keyof Usage, number][]) {
      const values = samples.map(({ usage }) => usage[name]);
      const least = (nth: number): number =>
        Math.min(...values.slice(Math.floor(quarter * (nth - 1)), Math.ceil(quarter * nth)));
      const detail = `${id}: ${name} rose from ${least(2)} to ${least(4)}`;
      if (least(4) - least(2) > allowed)
        yield { promise: 8, check: 'memory grew', at: timeline.history.end, detail };
    }
  }
}
