import { isIPv6 } from 'node:net';
import { type Address, formatAddress, isPort, parseAddress, withoutBrackets } from './address';
import { invalidArgument, kindOf, type SlotwiseError } from './errors';
import { isObject } from './validate';

/** A `redis://` or `rediss://` URL, `'host:port'`, or `{ host, port }`. */
export type Seed = string | URL | { host: string; port: number | string };

/** One seed, an array of them, or a comma-separated string. */
export type Seeds = Seed | readonly Seed[];

/** What a URL says besides the address. */
export interface UrlSettings {
  username?: string | undefined;
  password?: string | undefined;
  tls?: boolean | undefined;
  database?: number | undefined;
}

const FORMS = "'host:port', a redis:// or rediss:// URL, or { host, port }";
const DEFAULT_PORT = 6379;
const SCHEME = /^\s*rediss?:\/\//i;
const BEFORE_URL = /,(?=\s*rediss?:\/\/)/i;

export function parseSeeds(seeds: unknown): { addresses: Address[]; settings: UrlSettings } {
  const list = [seeds ?? []]
    .flat()
    .flatMap((seed): unknown[] => (typeof seed === 'string' ? splitList(seed) : [seed]));
  if (list.length === 0) throw invalidArgument(`No seed was given, and there is no default. Pass ${FORMS}.`);
  const addresses = new Map<string, Address>();
  const settings: Record<string, unknown> = {};
  for (const [index, seed] of list.entries()) {
    const { host, port, ...said } = parseSeed(seed, (problem) => badSeed(seed, index, problem));
    addresses.set(formatAddress({ host, port }), { host, port });
    for (const [name, value] of Object.entries(said)) {
      settings[name] ??= value;
      if (value !== undefined && settings[name] !== value) {
        throw invalidArgument(`The seeds differ in their ${name} setting, but one must serve every node.`);
      }
    }
  }
  return { addresses: [...addresses.values()], settings };
}

/** A password may hold commas and `@`, so no comma from a URL's start to its last `@` ends a seed. */
function splitList(list: string): string[] {
  let firstLogin: string | undefined;
  const seeds = list.split(BEFORE_URL).flatMap((stretch) => {
    const hostAt = stretch.lastIndexOf('@') + 1;
    const start = stretch.slice(0, hostAt);
    const login = start.replace(SCHEME, '');
    if (SCHEME.test(stretch)) firstLogin ??= login;
    // Otherwise the two may be the halves of one password, of which the first would pass for a host.
    if (login !== '' && login !== (firstLogin ?? login)) {
      throw invalidArgument(
        'The seeds differ in their password or username. Put the login in the first URL, and the same or none in the others.',
      );
    }
    const [host, ...others] = stretch.slice(hostAt).split(',');
    return [start + host, ...others];
  });
  return seeds.map((seed) => seed.trim()).filter((seed) => seed !== '');
}

type Complaint = (problem: string) => SlotwiseError;

function parseSeed(seed: unknown, complain: Complaint): Address & UrlSettings {
  if (seed instanceof URL) return parseUrl(seed.href, complain);
  if (typeof seed === 'string') {
    return seed.includes('://') ? parseUrl(seed, complain) : checked(parseAddress(seed), complain);
  }
  if (!isObject(seed) || typeof seed.host !== 'string') throw complain(`is not ${FORMS}`);
  const misplaced = ['username', 'password', 'tls'].find((name) => seed[name] !== undefined);
  if (misplaced) throw complain(`has a ${misplaced} setting, which belongs in the options`);
  return checked({ host: withoutBrackets(seed.host.trim()), port: Number(seed.port) }, complain);
}

function checked({ host, port }: Address, complain: Complaint): Address {
  if (!/^[\p{L}\p{N}_.-]+$/u.test(host) && !isIPv6(host)) throw complain(`is not ${FORMS}`);
  if (!isPort(port)) throw complain('needs a port from 1 to 65535');
  return { host: host.toLowerCase(), port };
}

function parseUrl(seed: string, complain: Complaint): Address & UrlSettings {
  const encodeIt = 'Percent-encode any of / ? # % in a password, as encodeURIComponent does';
  let url: URL;
  let login: string[];
  try {
    url = new URL(seed);
    login = [url.username, url.password].map(decodeURIComponent);
  } catch {
    throw complain(`is not a valid URL. Check its port. ${encodeIt}`);
  }
  if (!/^rediss?:$/.test(url.protocol)) throw complain('must start with redis:// or rediss://');
  const path = /^(?:\/(\d*)\/?)?$/.exec(url.pathname + url.search + url.hash);
  if (!path) throw complain(`has more than a database number after its address. ${encodeIt}`);
  return {
    ...checked({ host: withoutBrackets(url.hostname), port: Number(url.port || DEFAULT_PORT) }, complain),
    username: login[0] || undefined,
    password: login[1] || undefined,
    tls: url.protocol === 'rediss:',
    database: path[1] ? Number(path[1]) : undefined,
  };
}

function badSeed(seed: unknown, index: number, problem: string): SlotwiseError {
  // Any text may be a password, or what is left of one that was split at its commas.
  return invalidArgument(`Seed ${index + 1} (${kindOf(seed)}) ${problem}.`);
}
