import { lookup as defaultLookup } from 'node:dns';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import { invalidArgument, type SlotwiseError } from '../../base/errors';
import { type ClusterOptions as CoreOptions, checkClusterOptions, type ReadFrom } from '../../base/options';
import { flagIn } from '../../base/pasted';
import { routerSettings } from '../../client/settings';
import { nodeOption, type StartupNodes, toSeeds } from './startup-nodes';
import type { Loose } from './translate';

interface Target {
  host: string;
  port: number;
}

export type NatMap = Record<string, Target> | ((address: string) => Target | null | undefined);

// biome-ignore lint/suspicious/noConfusingVoidType: a strategy gives up by returning nothing
type RetryStrategy = (times: number, reason?: Error) => number | void | null;

export interface ScriptDefinition {
  lua: string;
  /** If it is left out, each call gives the number first. */
  numberOfKeys?: number | undefined;
  readOnly?: boolean | undefined;
}

/** Options that are not named here are accepted, and have no effect. */
export interface RedisOptions {
  username?: string | undefined;
  password?: string | undefined;
  tls?: TlsOptions | undefined;
  db?: number | undefined;
  connectionName?: string | undefined;
  connectTimeout?: number | undefined;
  disconnectTimeout?: number | undefined;
  commandTimeout?: number | undefined;
  /** With a number, calls give up on a node that is down as soon as in ioredis. `null` means no deadline. */
  maxRetriesPerRequest?: number | null | undefined;
  keyPrefix?: string | undefined;
  stringNumbers?: boolean | undefined;
  retryStrategy?: RetryStrategy | null | undefined;
  reconnectOnError?: ((error: Error) => boolean | number) | null | undefined;
  [other: string]: Loose;
}

export interface ClusterOptions {
  redisOptions?: RedisOptions | undefined;
  natMap?: NatMap | undefined;
  scaleReads?: 'master' | 'slave' | 'all' | undefined;
  keyPrefix?: string | undefined;
  lazyConnect?: boolean | undefined;
  enableOfflineQueue?: boolean | undefined;
  slotsRefreshInterval?: number | undefined;
  dnsLookup?: ((host: string, callback: (error: Error | null, address: string) => void) => void) | undefined;
  scripts?: Record<string, ScriptDefinition> | undefined;
  /** Asked while no node answers. It decides when to give up; the core decides when to dial. */
  clusterRetryStrategy?: RetryStrategy | null | undefined;
  clusterNodeRetryStrategy?: RetryStrategy | null | undefined;
  /** The core's own options, which have the last word. */
  slotwise?: Omit<CoreOptions, 'keyPrefix' | 'buffers' | 'cache'> | undefined;
  [other: string]: Loose;
}

const FIRST_RETRY_MS = 50;
const READ_FROM: Record<string, ReadFrom> = { master: 'primary', slave: 'replica', all: 'nearest' };

/** Settings that would change what the program does, and that have no counterpart. */
const UNSUPPORTED = ['useSRVRecords', 'sentinels', 'path', 'Connector', 'monitor'];

/** Throws if the adapter or the core would refuse these, without connecting. */
export function checkIoredisOptions(nodes: StartupNodes, options: ClusterOptions): void {
  routerSettings(toSeeds(nodes), checkClusterOptions(toCoreOptions(nodes, options)));
}

/** They may hold a password, which must not show when the client is logged. */
export function hideOptions(client: { options: object }): void {
  Object.defineProperty(client, 'options', { enumerable: false });
}

export function toCoreOptions(nodes: StartupNodes, options: ClusterOptions): CoreOptions {
  const redis = options.redisOptions ?? {};
  const { natMap, scaleReads = 'master', slotsRefreshInterval } = options;
  const unsupported = UNSUPPORTED.find((name) => options[name] || redis[name]);
  if (unsupported) throw cannotHonour(unsupported, 'only cluster nodes given by host and port are supported');
  if (Number(redis.db)) throw cannotHonour('redisOptions.db', 'put the database in the URL of a seed');
  if (redis.replyMapping === 'resp3')
    throw cannotHonour('redisOptions.replyMapping', 'replies have their RESP2 shapes');
  if (options.himportFieldsets?.length)
    throw cannotHonour('himportFieldsets', 'fieldsets belong to a connection, which calls share');
  if (!Object.hasOwn(READ_FROM, scaleReads))
    throw cannotHonour('scaleReads', "use 'master', 'slave' or 'all'");
  checkLookup(options.dnsLookup);
  const hasNoDeadline = redis.maxRetriesPerRequest === null || options.maxRetriesPerRequest === null;
  const setting = (name: 'username' | 'password' | 'tls'): Loose => redis[name] || nodeOption(nodes, name);
  if (typeof setting('tls') === 'string' && flagIn(setting('tls')) === undefined)
    throw cannotHonour(
      'redisOptions.tls',
      "give the service's certificate as tls.ca, not the name of a profile",
    );
  return {
    username: asText(setting('username')),
    password: asText(setting('password')),
    tls: setting('tls'),
    connectTimeoutMs: unlessZero(redis.connectTimeout),
    timeoutMs: unlessZero(redis.commandTimeout) ?? (hasNoDeadline ? Infinity : undefined),
    bigints: isOn(redis.stringNumbers),
    readFrom: READ_FROM[scaleReads],
    refreshIntervalMs: slotsRefreshInterval && slotsRefreshInterval > 0 ? slotsRefreshInterval : undefined,
    mapAddress: natMap
      ? ({ host, port }) =>
          (typeof natMap === 'function' ? natMap(`${host}:${port}`) : natMap[`${host}:${port}`]) ?? undefined
      : undefined,
    ...options.slotwise,
  };
}

/** How long ioredis would keep a call for a node that is down, if the options say. */
export function toOutageMs(options: ClusterOptions): number | undefined {
  const { enableOfflineQueue = true, redisOptions, maxRedirections, retryDelayOnFailover } = options;
  const retries = Number.parseFloat(redisOptions?.maxRetriesPerRequest ?? options.maxRetriesPerRequest);
  if (!enableOfflineQueue) return 0;
  if (!(retries >= 0)) return undefined;
  // Its delays between dials double, and its Cluster gives up after so many tries whatever they are.
  return Math.min(
    FIRST_RETRY_MS * (2 ** retries - 1),
    (maxRedirections ?? 16) * (retryDelayOnFailover ?? 100),
  );
}

/** ioredis goes by truthiness, but nobody means the environment's `'false'` as a yes. */
export function isOn(value: unknown): boolean {
  return flagIn(value) ?? Boolean(value);
}

function unlessZero(ms: number | undefined): number | undefined {
  return ms && Number(ms) !== 0 ? ms : undefined;
}

/** ioredis sends a number or a `Buffer` as it would any argument. */
function asText(value: Loose): string | undefined {
  return typeof value === 'number' || Buffer.isBuffer(value) ? String(value) : value;
}

/** The usual one hands the name back, so that TLS checks the name and not its address. That is what happens anyway. */
function checkLookup(lookup: ClusterOptions['dnsLookup']): void {
  if (!lookup || lookup === defaultLookup) return;
  let answer: string | undefined;
  lookup('localhost', (_error, address) => {
    answer = address;
  });
  if (answer !== 'localhost')
    throw cannotHonour('dnsLookup', "names are resolved by Node's dns.lookup at each dial");
}

function cannotHonour(name: string, advice: string): SlotwiseError {
  return invalidArgument(`slotwise/ioredis cannot honour the option ${name}: ${advice}.`);
}
