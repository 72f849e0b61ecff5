import { randomInt } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { count, HELP, readFlags } from '../bench/flags';
import { stop } from '../scripts/programs.mjs';
import { condaServer, SERVERS } from '../scripts/servers.mjs';
import { judge } from './checks';
import { type Breach, type History, now } from './history';
import { drawPlan, keepOnly, type Plan, partsOf } from './plan';
import { play } from './play';
import { compile } from './programs';
import { describeBreaches, describePlan } from './report';
import { shrink } from './shrink';

const options = {
  minutes: { type: 'string' },
  seed: { type: 'string', default: String(randomInt(1, 1_000_000)) },
  server: { type: 'string' },
  client: { type: 'string' },
  only: { type: 'string' },
  rounds: { type: 'string', default: '1' },
  'shrink-minutes': { type: 'string', default: '4' },
  'no-shrink': { type: 'boolean', default: false },
  histories: { type: 'string' },
  ...HELP,
} as const;

const usage = `Usage: npm run explore -- [flags]

      --seed S            the first seed (a random one)
      --minutes N         go on to S + 1, S + 2, … for this long (run S alone)
      --server NAME       one of ${Object.keys(SERVERS).join(', ')} (drawn from each seed)
      --client DIR        try the build in DIR/dist (this checkout's source)
      --only A,B          keep only these clients and faults, such as c0,c2,f3
      --rounds N          rounds of faults in each run; from 25 on, memory is checked for growth (1)
      --shrink-minutes N  the longest to spend on cutting a schedule down (${options['shrink-minutes'].default})
      --no-shrink         print a breach with its whole schedule
      --histories DIR     write the history of each run with a breach to DIR/SEED.json`;

const flags = readFlags(usage, (args) => {
  const { values } = parseArgs({ args, options });
  if (values.server !== undefined && !Object.hasOwn(SERVERS, values.server))
    throw new Error(`--server has no ${JSON.stringify(values.server)}`);
  return {
    ...values,
    seed: count('seed', values.seed),
    rounds: count('rounds', values.rounds),
    minutes: values.minutes === undefined ? 0 : count('minutes', values.minutes),
    shrinkMinutes: count('shrink-minutes', values['shrink-minutes']),
  };
});

await using programs = await compile(flags.client);

function planFor(seed: number): Plan {
  const drawn = drawPlan(seed, flags.rounds);
  const plan = { ...drawn, server: flags.server ?? drawn.server };
  return flags.only ? keepOnly(plan, flags.only.split(',')) : plan;
}

/** Gives `undefined` if the servers could not be brought through the schedule, which says nothing of the client. */
async function tryPlan(plan: Plan): Promise<{ history: History; breaches: Breach[] } | undefined> {
  const server = condaServer(plan.server) ?? stop(`${plan.server} could not be installed from conda-forge.`);
  const history = await play(plan, programs, server).catch((error) => {
    console.log(`Seed ${plan.seed} on ${plan.server}: no verdict. ${error.message}`);
  });
  return history ? { history, breaches: judge(history) } : undefined;
}

async function cutDown(plan: Plan, { check }: Breach): Promise<Plan> {
  const deadline = now() + flags.shrinkMinutes * 60_000;
  console.log(`Cutting the schedule down to what matters for: ${check}.`);
  const stillBreaches = async (candidate: Plan): Promise<boolean> =>
    (await tryPlan(candidate))?.breaches.some((breach) => breach.check === check) ?? false;
  return shrink(plan, stillBreaches, () => now() > deadline);
}

function replayCommand(plan: Plan): string {
  const { client, rounds } = flags;
  const given = `${client ? ` --client ${client}` : ''}${rounds > 1 ? ` --rounds ${rounds}` : ''}`;
  return `npm run explore -- --seed ${plan.seed} --server ${plan.server} --only ${partsOf(plan)}${given}`;
}

async function explore(plan: Plan): Promise<'clean' | 'breached' | 'without a verdict'> {
  const result = await tryPlan(plan);
  if (!result) return 'without a verdict';
  const { history, breaches } = result;
  const [first] = breaches;
  const kinds = plan.faults.map(({ kind }) => kind).join(', ');
  console.log(
    `Seed ${plan.seed} on ${plan.server}: ${first ? 'BREACH' : 'clean'}, ${history.calls.length} calls; ${kinds}`,
  );
  if (!first) return 'clean';

  console.log(describeBreaches(breaches, history));
  if (flags.histories) {
    await mkdir(flags.histories, { recursive: true });
    await writeFile(join(flags.histories, `${plan.seed}.json`), JSON.stringify(history, keepInfinity));
  }
  const smallest = flags['no-shrink'] ? plan : await cutDown(plan, first);
  console.log(`${describePlan(smallest)}\n  ${replayCommand(smallest)}\n`);
  return 'breached';
}

const keepInfinity = (_: string, value: unknown): unknown =>
  value === Infinity ? Number.MAX_SAFE_INTEGER : value;

const tally = { clean: 0, breached: 0, 'without a verdict': 0 };
const deadline = now() + flags.minutes * 60_000;
let { seed } = flags;
do tally[await explore(planFor(seed++))]++;
while (now() < deadline);

const totals = Object.entries(tally).map(([verdict, runs]) => `${runs} ${verdict}`);
console.log(`Seeds ${flags.seed} to ${seed - 1}: ${totals.join(', ')}.`);
if (tally.breached > 0) process.exitCode = 1;
else if (tally.clean === 0) process.exitCode = 2;
