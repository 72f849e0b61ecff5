// Rewrites the measured tables and the chart from the files that the benchmarks' `--json` wrote.
import { readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { faultEntrants } from './clients';
import { faultNames } from './faults/faults';
import { formatOverload } from './faults/overload/report';
import type { Overload } from './faults/overload/trial';
import { formatForReadme, formatSummary } from './faults/report';
import type { Trial } from './faults/trial';
import type { Result } from './figures';
import { HELP, readFlags } from './flags';
import { drawChart } from './report/chart';
import { formatOnceForReadme, mainOnceNames } from './report/once';
import { resultsOf, sections } from './report/summary';
import { fieldOf, headlineNames, widthNames } from './workloads';

const PAGE = 'docs/benchmarks.md';
const README = 'README.md';
const CHART = 'docs/headline.svg';

const usage = `Usage: npx tsx bench/refresh-docs.ts FILE...

Each FILE is from --json, of either benchmark. Where two have the same row, the later one counts.
A table is rewritten only if the files have all of it.`;

const { runs } = readFlags(usage, (args) => {
  const { values, positionals } = parseArgs({ args, options: HELP, allowPositionals: true });
  if (!values.help && positionals.length === 0) throw new Error('Name at least one file');
  const read = (path: string): { results?: Result[]; trials?: Trial[]; overload?: Overload } =>
    JSON.parse(readFileSync(path, 'utf8'));
  return { ...values, runs: positionals.map(read) };
});

const inRoot = (path: string): URL => new URL(`../${path}`, import.meta.url);

const readPage = (path: string): string => readFileSync(inRoot(path), 'utf8');
const placeOf = (name: string): RegExp => new RegExp(`(?<=<!-- ${name} -->).*(?=<!-- /${name} -->)`, 's');

function rewrite(path: string, name: string, content: string): void {
  const [page, place] = [readPage(path), placeOf(name)];
  if (!place.test(page)) throw new Error(`${path} has no <!-- ${name} --> section`);
  // Without its padding, a changed figure changes only its own line.
  const unpadded = content.replace(/ +/g, ' ').replace(/-{3,}/g, '---');
  writeFileSync(
    inRoot(path),
    page.replace(place, () => `\n\n${unpadded}\n\n`),
  );
}

function update(what: string, isComplete: boolean, write: () => void): void {
  if (isComplete) write();
  console.log(`${what}: ${isComplete ? 'rewritten' : 'kept, as the files lack some of its rows or clients'}`);
}

/** In a width cell, that a client dropped out is itself a result. */
const hasEveryClient = ({ workload, figures, failures }: Result): boolean =>
  fieldOf(workload).every((client) => figures[client] || (widthNames.includes(workload) && failures[client]));

const results = runs.flatMap((run) => run.results ?? []).filter(hasEveryClient);
for (const { name, workloads, format } of sections) {
  const own = resultsOf(workloads, results);
  update(name, own.length === workloads.length, () => rewrite(PAGE, name, format(own)));
}

const headline = resultsOf(headlineNames, results);
update(CHART, headline.length === headlineNames.length, () =>
  writeFileSync(inRoot(CHART), drawChart(headline)),
);

if (placeOf('once').test(readPage(README))) {
  const once = resultsOf(mainOnceNames, results);
  update(`once in ${README}`, once.length === mainOnceNames.length, () =>
    rewrite(README, 'once', formatOnceForReadme(once)),
  );
}

const allTrials = runs
  .flatMap((run) => run.trials ?? [])
  .filter(({ tallies }) => tallies.length === faultEntrants.length);
const trials = faultNames.flatMap((name) => allTrials.findLast(({ fault }) => fault === name) ?? []);
update('faults', trials.length === faultNames.length, () => {
  rewrite(PAGE, 'faults', formatSummary(trials, faultEntrants));
  rewrite(README, 'faults', formatForReadme(trials));
});

const overload = runs.findLast((run) => run.overload?.outcomes.length === faultEntrants.length)?.overload;
update('overload', overload !== undefined, () =>
  rewrite(PAGE, 'overload', formatOverload(overload as Overload)),
);
