import type { Breach, Call } from '../history';
import type { Timeline } from './timeline';

export type Check = (timeline: Timeline) => Iterable<Breach>;

export function breachBy(call: Call, promise: number, check: string, detail = ''): Breach {
  const { token, work, key, keys, start, end, error, source, exactlyOnce } = call;
  const how = [source, exactlyOnce && 'exactlyOnce'].filter(Boolean).map((option) => ` (${option})`);
  const result = error ? `${error.code} '${error.outcome}' ${JSON.stringify(error.message)}` : 'resolved';
  const ending = end === undefined ? 'never settled' : `${result} after ${end - start} ms`;
  const subject = `${token} ${work}${how.join('')} ${key ?? keys ?? ''}`;
  return { promise, check, at: start, detail: `${subject} ${ending}${detail && `; ${detail}`}` };
}

export const hasResolved = ({ end, error, wrong }: Call): boolean => end !== undefined && !error && !wrong;
