import { parseArgs } from 'node:util';
import { clientNames } from './clients';
import type { Plan } from './measure';
import { groups, type WorkloadName, workloadNames } from './workloads';

export interface Flags {
  readonly workloads: WorkloadName[];
  readonly plan: Plan;
  readonly json: string | undefined;
  readonly help: boolean;
}

const options = {
  workloads: { type: 'string', short: 'w' },
  clients: { type: 'string', short: 'c' },
  rounds: { type: 'string', short: 'r', default: '5' },
  duration: { type: 'string', short: 'd', default: '300' },
  'warm-up': { type: 'string', default: '1000' },
  json: { type: 'string' },
  profile: { type: 'boolean', default: false },
  help: { type: 'boolean', short: 'h', default: false },
} as const;

const groupLines = Array.from(groups, ([group, names]) => `${' '.repeat(25)}${group}: ${names.join(', ')}`);

export const usage = `Usage: npm run bench -- [flags]

  -w, --workloads A,B  any of these groups, or of their workloads (all)
${groupLines.join('\n')}
  -c, --clients A,B    any of ${clientNames.join(', ')}
  -r, --rounds N       timed rounds for each client (${options.rounds.default})
  -d, --duration MS    length of a round (${options.duration.default})
      --warm-up MS     untimed running before the first round (${options['warm-up'].default})
      --json FILE      also write the figures to FILE
      --profile        after each workload, profile slotwise into slotwise-WORKLOAD.cpuprofile`;

export function pick<Name extends string>(flag: string, list: string | undefined, known: Name[]): Name[] {
  const wanted = list?.split(',') ?? known;
  const unknown = wanted.find((name) => !known.includes(name as Name));
  if (unknown !== undefined) throw new Error(`--${flag} has no ${JSON.stringify(unknown)}`);
  return known.filter((name) => wanted.includes(name));
}

export function count(flag: string, text: string): number {
  const value = Number(text);
  if (Number.isInteger(value) && value > 0) return value;
  throw new Error(`--${flag} takes a whole number above zero, not ${JSON.stringify(text)}`);
}

/** The process's flags. It ends the process on `--help`, or if they are wrong. */
export function readFlags<Parsed extends { help: boolean }>(
  usage: string,
  parse: (args: string[]) => Parsed,
): Parsed {
  try {
    const flags = parse(process.argv.slice(2));
    if (!flags.help) return flags;
    console.log(usage);
    process.exit(0);
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${usage}`);
    process.exit(2);
  }
}

export function parseFlags(args: string[]): Flags {
  const { values } = parseArgs({ args, options });
  const clients = pick('clients', values.clients, clientNames);
  if (values.profile && !clients.includes('slotwise'))
    throw new Error('--profile needs slotwise in --clients');
  const named = values.workloads?.split(',').flatMap((name) => groups.get(name) ?? name);
  return {
    workloads: pick('workloads', named?.join(), workloadNames),
    plan: {
      clients,
      rounds: count('rounds', values.rounds),
      durationMs: count('duration', values.duration),
      warmUpMs: count('warm-up', values['warm-up']),
      profile: values.profile,
    },
    json: values.json,
    help: values.help,
  };
}
