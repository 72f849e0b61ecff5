// Rewrites the tables of docs/benchmarks.md from the files that the benchmarks' `--json` wrote.
import { readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { faultEntrants } from './clients';
import { faultNames } from './faults/faults';
import { formatSummary } from './faults/report';
import type { Trial } from './faults/trial';
import type { Result } from './figures';
import { readFlags } from './flags';
import { formatSummaries } from './report';
import { fieldOf, groups } from './workloads';

const PAGE = new URL('../docs/benchmarks.md', import.meta.url);

const usage = `Usage: npx tsx bench/refresh-docs.ts FILE...

Each FILE is from --json, of either benchmark. Where two have the same row, the later one counts.
A table is rewritten only if the files have all of it.`;

const { runs } = readFlags(usage, (args) => {
  const options = { help: { type: 'boolean', short: 'h', default: false } } as const;
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (!values.help && positionals.length === 0) throw new Error('Name at least one file');
  const read = (path: string): { results?: Result[]; trials?: Trial[] } =>
    JSON.parse(readFileSync(path, 'utf8'));
  return { ...values, runs: positionals.map(read) };
});

const results = runs
  .flatMap((run) => run.results ?? [])
  .filter(({ workload, figures }) => fieldOf(workload).every((client) => figures[client]));
const tables = formatSummaries(results);
for (const [group, names] of groups) {
  if (!names.every((name) => results.some(({ workload }) => workload === name))) tables.delete(group);
}

const allTrials = runs.flatMap((run) => run.trials ?? []);
const trials = faultNames.flatMap((name) => allTrials.findLast(({ fault }) => fault === name) ?? []);
if (
  trials.length === faultNames.length &&
  trials.every(({ tallies }) => tallies.length === faultEntrants.length)
)
  tables.set('faults', formatSummary(trials, faultEntrants));

let page = readFileSync(PAGE, 'utf8');
for (const name of [...groups.keys(), 'faults']) {
  const table = tables.get(name);
  console.log(`${name}: ${table ? 'rewritten' : 'kept, as the files lack some of its rows or clients'}`);
  if (!table) continue;
  const place = new RegExp(`(?<=<!-- ${name} -->).*(?=<!-- /${name} -->)`, 's');
  if (!place.test(page)) throw new Error(`docs/benchmarks.md has no <!-- ${name} --> section`);
  // Without its padding, a changed figure changes only its own line.
  page = page.replace(place, () => `\n\n${table.replace(/ +/g, ' ').replace(/-{3,}/g, '---')}\n\n`);
}
writeFileSync(PAGE, page);
