import { writeFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { faultEntrants, slotwiseNames } from '../clients';
import { HELP, pick, readFlags } from '../flags';
import { compileWorkers } from '../worker-process';
import { faultNames, faults } from './faults';
import { findMisses } from './limits';
import { findOverloadMisses, formatOverload, OVERLOAD_TITLE } from './overload/report';
import { GETTER, runOverload } from './overload/trial';
import { formatSummary, formatTrial } from './report';
import { runTrial, type Trial } from './trial';
import { BURST, LISTS, WRITES_PER_SECOND } from './writes';

const options = {
  faults: { type: 'string', short: 'f' },
  clients: { type: 'string', short: 'c' },
  json: { type: 'string' },
  ...HELP,
} as const;

const scenarios = [...faultNames, 'overload' as const];

const usage = `Usage: npm run bench:faults -- [flags]

  -f, --faults A,B   any of ${scenarios.join(', ')}
  -c, --clients A,B  any of ${faultEntrants.join(', ')}
      --json FILE    also write the counts, and each client's first error, to FILE`;

const flags = readFlags(usage, (args) => {
  const { values } = parseArgs({ args, options });
  return {
    ...values,
    faults: pick('faults', values.faults, scenarios),
    clients: pick('clients', values.clients, faultEntrants),
  };
});

await compileWorkers(['faults/pusher', GETTER]);
const audited = flags.faults.filter((name) => name !== 'overload');
if (audited.length > 0)
  console.log(
    `Each client pushes ${WRITES_PER_SECOND} items a second onto ${LISTS} lists, in bursts of ${BURST}.\n`,
  );

const trials: Trial[] = [];
const misses: string[] = [];
for (const fault of audited) {
  const trial = await runTrial(fault, flags.clients);
  trials.push(trial);
  console.log(`${formatTrial(trial)}\n`);
  for (const tally of trial.tallies) {
    const found = findMisses(tally, faults[fault].limits);
    if (found.length === 0) continue;
    const example = tally.firstError ? `\n  Its first error: ${tally.firstError}` : '';
    misses.push(`MISSED in ${fault} by ${tally.client}: ${found.join('; ')}${example}`);
  }
}

const overload = flags.faults.includes('overload') ? await runOverload(flags.clients) : undefined;
for (const outcome of overload?.outcomes ?? []) {
  const found = findOverloadMisses(outcome);
  if (found.length > 0) misses.push(`MISSED in overload by ${outcome.client}: ${found.join('; ')}`);
}

const setup = { server: (trials[0] ?? overload)?.server, node: process.version, cpu: cpus()[0]?.model };
console.log(`${setup.server} on loopback; Node ${setup.node}; ${setup.cpu}.\n`);
if (trials.length > 0) console.log(`${formatSummary(trials, flags.clients)}\n`);
if (overload) console.log(`overload: ${OVERLOAD_TITLE}\n\n${formatOverload(overload)}\n`);
if (flags.json)
  await writeFile(flags.json, `${JSON.stringify({ ...setup, trials, overload, misses }, null, 2)}\n`);

const measured = [...trials.flatMap(({ tallies }) => tallies), ...(overload?.outcomes ?? [])];
if (misses.length > 0) {
  console.log(misses.join('\n'));
  process.exitCode = 1;
} else if (measured.some(({ client }) => slotwiseNames.includes(client))) {
  console.log('slotwise kept within every limit of these faults.');
}
