import { parseArgs } from 'node:util';
import { formatAddress, withoutBrackets } from './address';
import { invalidArgument } from './errors';
import { flagIn } from './pasted';

const COMMAND_LINE = /^(?:\$\s+)?(?:(?:REDIS|VALKEY)CLI_AUTH=(\S+)\s+)?(?:redis|valkey)6?-cli\s(.*)$/s;
const SHELL_WORD = /(?:'[^']*'|"[^"]*"|\S)+/g;
const CLI_FLAGS = {
  u: { type: 'string' },
  h: { type: 'string' },
  p: { type: 'string' },
  n: { type: 'string' },
  user: { type: 'string' },
  pass: { type: 'string', short: 'a' },
  tls: { type: 'boolean' },
  c: { type: 'boolean' },
  'no-auth-warning': { type: 'boolean' },
} as const;

const CONNECTION_STRING = /^([^/@=]+?),\s*((?:password|user|ssl|abortConnect|defaultDatabase)=.*)$/is;
/** The settings of a connection string that a URL has too. */
const AS_PARAMETER: Record<string, string> = {
  password: 'password',
  user: 'username',
  ssl: 'tls',
  defaultdatabase: 'db',
};
/** Those that tune only the client that they were written for. */
const TUNING = /^(?:abortConnect|allowAdmin|connectRetry|keepAlive|name|(?:connect|a?sync)Timeout)$/i;

/** The seeds in what consoles offer besides a URL, as URLs. Nothing if the text is no such thing. */
export function translateDialect(text: string): string[] | undefined {
  const [, password, words] = COMMAND_LINE.exec(text) ?? [];
  if (words !== undefined) return [fromCommandLine(password ? `--pass=${password} ${words}` : words)];
  const [, hosts, settings] = CONNECTION_STRING.exec(text) ?? [];
  return hosts && settings ? fromConnectionString(hosts, settings) : undefined;
}

function fromCommandLine(line: string): string {
  const refusal = (problem: string): Error =>
    invalidArgument(`The seed is a redis-cli command line ${problem}. Pass a URL, and the rest as options.`);
  const words = line.replace(/\\\r?\n/g, ' ').match(SHELL_WORD) ?? [];
  const args = words.map((word) =>
    word.replace(/'([^']*)'|"([^"$`\\]*)"|["'$`\\]/g, (_, single?: string, double?: string) => {
      const inside = single ?? double;
      if (inside === undefined) throw refusal('that only a shell can expand');
      return inside;
    }),
  );
  let flags: ReturnType<typeof parseArgs<{ options: typeof CLI_FLAGS }>>['values'];
  try {
    flags = parseArgs({ args, options: CLI_FLAGS }).values;
  } catch {
    // Its own message quotes the argument.
    throw refusal('with more than -u, -h, -p, -n, -a, -c, --user and --tls');
  }
  const { u, h, p = 6379, n, user, pass, tls } = flags;
  if ((u === undefined) === (h === undefined)) throw refusal('that needs either -u or -h');
  const url = u ?? `//${formatAddress({ host: withoutBrackets(h as string), port: Number(p) })}`;
  return withParameters(url, Object.entries({ db: n, username: user, password: pass, tls: tls && 'true' }));
}

/** The format of StackExchange.Redis, which Azure's portal shows. */
function fromConnectionString(hosts: string, settings: string): string[] {
  const parameters = new Map<string, string>();
  for (const setting of settings.split(',').filter((one) => one.trim() !== '')) {
    const [, name = '', value = ''] = /^(\w+)=(.*)$/s.exec(setting.trim()) ?? [];
    if (Object.hasOwn(AS_PARAMETER, name.toLowerCase()))
      parameters.set(AS_PARAMETER[name.toLowerCase()] as string, value);
    else if (!TUNING.test(name)) {
      throw invalidArgument(
        'The seed is a .NET connection string with an unknown setting, or a comma in its password. ' +
          "Pass its 'host:port', and the rest as options.",
      );
    }
  }
  const port = flagIn(parameters.get('tls')) ? 6380 : 6379;
  return hosts
    .split(',')
    .map((host) => host.trim())
    .map((host) => withParameters(/:\d+$/.test(host) ? `//${host}` : `//${host}:${port}`, [...parameters]));
}

function withParameters(url: string, parameters: [string, string | false | undefined][]): string {
  const query = new URLSearchParams(
    parameters.filter((entry): entry is [string, string] => Boolean(entry[1])),
  );
  return query.size === 0 ? url : `${url}${url.includes('?') ? '&' : '?'}${query}`;
}
