import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import type { AdminOptions } from '../admin';
import { invalidArgument } from '../base/errors';
import { parseSeeds } from '../base/seeds';

const text = (value: string, about: string) => ({ type: 'string', value, about }) as const;
const toggle = (about: string) => ({ type: 'boolean', about }) as const;

export const FLAGS = {
  replicas: text('N', 'Replicas for each primary. Default 0'),
  'slots-from': text('FILE', 'Give out the slots as in this output of backup --json'),
  'replica-of': text('NODE', 'Join as a replica of this primary'),
  from: text('NODE,...|all', 'The primaries that give slots'),
  to: text('NODE', 'The primary that takes them'),
  slots: text('N', 'How many slots to move'),
  weight: {
    ...text('NODE=W', "A primary's share. Default 1; 0 empties it. May be repeated"),
    multiple: true,
  },
  by: text('slots|keys|memory', 'What to even out. Default slots'),
  drain: toggle('Move its slots and keys to the other primaries first'),
  abandon: toggle('Give up the keys of a dead primary that has no replica'),
  method: text('auto|keys|atomic', 'How slots move. Default auto: atomic where possible'),
  'slots-per-second': text('N', 'Limit the pace'),
  'migrate-timeout-ms': text('MS', 'How long a source waits on a silent target. Default 60000'),
  yes: { ...toggle('Do not ask'), short: 'y' },
  'dry-run': toggle('Show the plan and stop'),
  json: toggle('Write JSON to standard output'),
  user: text('NAME', 'The ACL user. Default: SLOTWISE_USERNAME'),
  tls: toggle('Use TLS, as a rediss:// seed and the next four flags do'),
  cacert: text('FILE', 'The authority to trust'),
  cert: text('FILE', 'A client certificate'),
  key: text('FILE', 'Its private key'),
  sni: text('NAME', "The name in the servers' certificates"),
  help: { ...toggle('Show help, with examples'), short: 'h' },
  version: toggle('Show the version of slotwise'),
} as const;

export type FlagName = keyof typeof FLAGS;
export type Flags = ReturnType<typeof parseFlags>['values'];

export const PLAN_FLAGS: FlagName[] = ['yes', 'dry-run'];
export const MOVE_FLAGS: FlagName[] = ['method', 'slots-per-second', 'migrate-timeout-ms', ...PLAN_FLAGS];
export const COMMON_FLAGS: FlagName[] = ['json', 'user', 'tls', 'cacert', 'cert', 'key', 'sni', 'help'];

export function parseFlags(args: string[]) {
  try {
    return parseArgs({ args, options: FLAGS, allowPositionals: true });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (/'(-a|--pass(word)?)'/.test(message))
      throw invalidArgument(
        'Put the password in SLOTWISE_PASSWORD. Any user of this machine can read a flag.',
      );
    // The shell splits a URL at the spaces in its password, and a piece may look like a flag.
    if (code === 'ERR_PARSE_ARGS_UNKNOWN_OPTION' && args.some((arg) => arg.includes('@')))
      throw invalidArgument('One of the flags is unknown. See slotwise --help, and put a URL in quotes.');
    throw invalidArgument(message.replaceAll('\n', ' '));
  }
}

export function wholeNumber(flags: Flags, name: FlagName): number | undefined {
  const value = flags[name];
  if (value === undefined) return undefined;
  if (!/^\d+$/.test(String(value))) throw invalidArgument(`--${name} takes a whole number.`);
  return Number(value);
}

export function readFlagFile(flags: Flags, name: FlagName): string | undefined {
  try {
    return flags[name] === undefined ? undefined : readFileSync(String(flags[name]), 'utf8');
  } catch (error) {
    // The path is left out, since a flag that lacks its value takes the seed for it.
    const [reason] = (error as Error).message.split(',');
    throw invalidArgument(`The file for --${name} cannot be read: ${reason}.`);
  }
}

/** What a seed's URL says comes before the environment. */
export function connectionOptions(flags: Flags, seeds: string[]): AdminOptions {
  const { env } = process;
  const { settings } = parseSeeds(seeds);
  const [ca, cert, key] = (['cacert', 'cert', 'key'] as const).map((name) => readFlagFile(flags, name));
  const tls = { ca, cert, key, servername: flags.sni };
  return {
    username: flags.user ?? settings.username ?? env.SLOTWISE_USERNAME,
    password: settings.password ?? (env.SLOTWISE_PASSWORD || env.REDISCLI_AUTH),
    tls: flags.tls || Object.values(tls).some(Boolean) ? tls : undefined,
    name: 'slotwise-admin',
  };
}
