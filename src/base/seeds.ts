import { isIPv6 } from 'node:net';
import { type Address, formatAddress, isPort, parseAddress, withoutBrackets } from './address';
import { invalidArgument, kindOf, type SlotwiseError } from './errors';
import { flagIn, UNFILLED, unwrap } from './pasted';
import { splitSeeds, URL_START } from './seed-list';
import { isObject } from './validate';

/** A `redis://`, `rediss://`, `valkey://` or `valkeys://` URL, `'host:port'`, or `{ host, port }`. */
export type Seed = string | URL | { host: string; port: number | string };

/** One seed, an array of them, or a string that lists them. */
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
const ENCODE_IT = 'Percent-encode any of / ? # % @ in a password, as encodeURIComponent does';

/** Whether each scheme means TLS. Kubernetes writes a service's address with `tcp`. */
const SCHEMES = new Map(
  Object.entries({ redis: false, rediss: true, valkey: false, valkeys: true, tcp: false, tls: true }),
);

/** The last two tune other clients, and have no effect. */
export const URL_PARAMETERS = ['username', 'password', 'db', 'tls', 'ssl', 'family', 'protocol'];

/** Things that are taken for a seed, by how they look once the login is cut out. */
const MISTAKES: [RegExp, string][] = [
  [UNFILLED, 'holds a variable or a placeholder that was not filled in'],
  [/^(?:undefined|null)(?::|$)|:(?:undefined|null|NaN)\b/, 'was built from a variable that is not set'],
  [/^cmVkaX|^dmFsa2V5/, 'is a URL in base64, as a Kubernetes secret stores it. Decode it'],
  [/^\{/, 'is a JSON object. Parse it, and pass its host and port as the seed and the rest as options'],
  [/^\/|^unix:|\.sock$/, 'is a Unix socket, and only TCP is supported'],
  [/\s/, 'has whitespace inside its address. Put commas between seeds'],
];

export function parseSeeds(seeds: unknown): { addresses: Address[]; settings: UrlSettings } {
  const list = [seeds ?? []]
    .flat()
    .flatMap((seed): unknown[] =>
      typeof seed === 'string' || Buffer.isBuffer(seed) ? splitSeeds(String(seed)) : [seed],
    );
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

type Complaint = (problem: string) => SlotwiseError;

function parseSeed(seed: unknown, complain: Complaint): Address & UrlSettings {
  if (seed instanceof URL || typeof seed === 'string') return parseText(String(seed), complain);
  if (!isObject(seed) || typeof seed.host !== 'string') throw complain(`is not ${FORMS}`);
  const misplaced = ['username', 'password', 'tls'].find((name) => (seed[name] ?? '') !== '');
  if (misplaced) throw complain(`has a ${misplaced} setting, which belongs in the options`);
  const host = withoutBrackets(unwrap(seed.host));
  const port = unwrap(String(seed.port ?? ''));
  if (port.startsWith('tcp://'))
    throw complain('has a URL for its port, as Kubernetes puts in NAME_PORT. Use NAME_SERVICE_PORT');
  if (isIPv6(host) || !host.includes(':'))
    return parseText(formatAddress({ host, port: Number(port) || 0 }), complain);
  // Consoles show an endpoint with its port.
  const endpoint = parseText(host, complain);
  if (port !== '' && Number(port) !== endpoint.port) throw complain('has another port in its host');
  return endpoint;
}

function parseText(seed: string, complain: Complaint): Address & UrlSettings {
  const [start = ''] = URL_START.exec(seed) ?? [];
  const afterLogin = seed.slice(Math.max(start.length, seed.lastIndexOf('@') + 1));
  const [place = ''] = afterLogin.split('?');
  const mistake = MISTAKES.find(([sign]) => sign.test(place));
  if (mistake) throw complain(mistake[1]);
  if (start === '' && seed.includes('@'))
    throw complain(
      `has a login but no scheme. Start it with redis:// or rediss://, or pass 'host:port' alone`,
    );
  if (start === '' && !/^[^/?]+:\d+[/?]/.test(seed)) return checked(parseAddress(seed), complain);
  const scheme = start.slice(0, -3).toLowerCase();
  if (scheme !== '' && !SCHEMES.has(scheme)) {
    const what = /^https?$/.test(scheme)
      ? 'is an HTTP address, perhaps of a REST API'
      : 'has an unknown scheme';
    throw complain(`${what}. It must start with redis://, rediss://, valkey:// or valkeys://`);
  }
  if (!URL.canParse(`redis://${afterLogin}`)) throw complain('needs a host, and a port from 1 to 65535');
  return parseUrl(`redis://${seed.slice(start.length)}`, SCHEMES.get(scheme), complain);
}

function checked({ host, port }: Address, complain: Complaint): Address {
  if (!/^[\p{L}\p{N}_.-]+$/u.test(host) && !isIPv6(host)) throw complain(`is not ${FORMS}`);
  if (!isPort(port)) throw complain('needs a port from 1 to 65535');
  return { host: host.toLowerCase(), port };
}

function parseUrl(seed: string, isTls: boolean | undefined, complain: Complaint): Address & UrlSettings {
  let url: URL;
  let login: string[];
  try {
    url = new URL(seed);
    login = [url.username, url.password].map(decodeURIComponent);
  } catch {
    throw complain(`has a login that cannot be read. ${ENCODE_IT}`);
  }
  const { pathname, search, hash, searchParams: query } = url;
  // What passed for the host may be the start of a login.
  if ((pathname + search).includes('@') || hash !== '') throw complain(`cannot be read. ${ENCODE_IT}`);
  if ([...query.keys()].some((name) => !URL_PARAMETERS.includes(name)))
    throw complain(`has a query parameter other than ${URL_PARAMETERS.join(', ')}. Use an option instead`);
  const database = pathname.replace(/^\/|\/$/g, '') || query.get('db') || '';
  if (!/^\d*$/.test(database)) throw complain('has more than a database number after its address');
  const said = query.get('tls') ?? query.get('ssl');
  const tls = said === null ? isTls : flagIn(said);
  if (said !== null && (tls === undefined || (isTls && !tls)))
    throw complain('has a tls or ssl setting that is not true or false, or that contradicts its scheme');
  return {
    ...checked({ host: withoutBrackets(url.hostname), port: Number(url.port || DEFAULT_PORT) }, complain),
    username: login[0] || query.get('username') || undefined,
    password: login[1] || query.get('password') || undefined,
    tls,
    database: database === '' ? undefined : Number(database),
  };
}

function badSeed(seed: unknown, index: number, problem: string): SlotwiseError {
  // Any text may be a password, or what is left of one that was split at its commas.
  return invalidArgument(`Seed ${index + 1} (${kindOf(seed)}) ${problem}.`);
}
