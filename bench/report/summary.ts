import type { Result } from '../figures';
import { tableOf } from '../table';
import { groups, headlineNames, widthNames } from '../workloads';
import { aimsRow } from './aims';
import { targetRow } from './targets';
import { formatWidth } from './width';

interface Section {
  /** Also its marker in the docs. */
  readonly name: string;
  readonly workloads: string[];
  format(results: Result[]): string;
}

export const sections: Section[] = [
  ...[...groups]
    .filter(([, workloads]) => !workloads.some((name) => widthNames.includes(name)))
    .map(
      ([name, workloads]): Section => ({
        name,
        workloads,
        format: (results) => tableOf(results.map(targetRow)),
      }),
    ),
  {
    name: 'aims',
    workloads: headlineNames,
    format: (results) => tableOf(results.flatMap(aimsRow)),
  },
  { name: 'width', workloads: widthNames, format: formatWidth },
];

/** The last result of each of these workloads that has one. */
export const resultsOf = (workloads: string[], results: Result[]): Result[] =>
  workloads.flatMap((name) => results.findLast(({ workload }) => workload === name) ?? []);

export function formatSummary(results: Result[]): string {
  return sections
    .flatMap(({ workloads, format }) => {
      const own = resultsOf(workloads, results);
      return (own.length > 0 && format(own)) || [];
    })
    .join('\n\n');
}
