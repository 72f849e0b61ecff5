import { parseArgs } from 'node:util';
import { clientNames } from './clients';
import { PACES, type Plan } from './measure';
import { groups, widthNames, workloadNames } from './workloads';

export interface Flags {
  readonly workloads: string[];
  readonly plan: Plan;
  readonly json: string | undefined;
  readonly help: boolean;
}

export const HELP = { help: { type: 'boolean', short: 'h', default: false } } as const;
export const ROUNDS = { rounds: { type: 'string', short: 'r', default: '5' } } as const;

const options = {
  workloads: { type: 'string', short: 'w' },
  clients: { type: 'string', short: 'c' },
  ...ROUNDS,
  duration: { type: 'string', short: 'd' },
  'warm-up': { type: 'string' },
  json: { type: 'string' },
  profile: { type: 'boolean', default: false },
  ...HELP,
} as const;

const groupLines = Array.from(groups, ([group, names]) => `${' '.repeat(25)}${group}: ${names.join(', ')}`);

export const usage = `Usage: npm run bench -- [flags]

  -w, --workloads A,B  any of these groups, or of their workloads (all but width)
${' '.repeat(25)}width: the groups from values on
${groupLines.join('\n')}
  -c, --clients A,B    any of ${clientNames.join(', ')}
  -r, --rounds N       timed rounds for each client (${options.rounds.default})
  -d, --duration MS    length of a round (${PACES.usual.durationMs}; ${PACES.width.durationMs} in width)
      --warm-up MS     untimed running before the first round (${PACES.usual.warmUpMs}; ${PACES.width.warmUpMs} in width)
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
  const named =
    values.workloads
      ?.split(',')
      .flatMap((name) => (name === 'width' ? widthNames : (groups.get(name) ?? name))) ??
    workloadNames.filter((name) => !widthNames.includes(name));
  const optional = (flag: 'duration' | 'warm-up') =>
    values[flag] === undefined ? undefined : count(flag, values[flag]);
  return {
    workloads: pick('workloads', named.join(), workloadNames),
    plan: {
      clients,
      rounds: count('rounds', values.rounds),
      durationMs: optional('duration'),
      warmUpMs: optional('warm-up'),
      profile: values.profile,
    },
    json: values.json,
    help: values.help,
  };
}
