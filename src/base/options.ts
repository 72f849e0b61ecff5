import type { ConnectionOptions as TlsOptions } from 'node:tls';
import type { MapAddress } from './address';
import type { Deadline } from './deadlines';
import { invalidArgument } from './errors';
import { flagIn, unwrap } from './pasted';
import {
  type Check,
  type Checks,
  callback,
  checkOptions,
  duration,
  expecting,
  group,
  isObject,
  limit,
  spelledFlag,
  text,
  wholeNumber,
  withoutUnset,
} from './validate';

/** Where reads go. Each choice falls back to the primary. */
export type ReadFrom = 'primary' | 'replica' | 'nearest' | { readonly zone: string };

export interface Credentials {
  username?: string | undefined;
  password: string;
}

/** Options that the client takes as defaults, and that `with` changes for some calls. */
export interface CallOptions<Buffers extends boolean = boolean, Bigints extends boolean = boolean> {
  /** The deadline of one call, queueing and retries included. `Infinity` for none. Default 30,000. */
  timeoutMs?: number | undefined;
  /** Reject at once with `UNAVAILABLE` while the call's shard is known to be down, silent or refusing. */
  failFast?: boolean | undefined;
  /** A replica may be behind its primary. Default `'primary'`. */
  readFrom?: ReadFrom | undefined;
  /** Give bulk replies as `Buffer`s. */
  buffers?: Buffers | undefined;
  /** Give counters (`incr`, `hincrby` and the like) as `bigint`s. */
  bigints?: Bigints | undefined;
  /** Your word that these writes may run twice, so that they are resent after a lost reply. */
  idempotent?: boolean | undefined;
  /** Find out what became of a write whose reply was lost, and give its real reply. */
  exactlyOnce?: boolean | undefined;
  /** Serve repeated reads from memory, until the server says that the key has changed. */
  cache?: boolean | undefined;
}

export interface ViewOptions<Buffers extends boolean = boolean, Bigints extends boolean = boolean>
  extends CallOptions<Buffers, Bigints> {
  /** Rejects the view's calls with `ABORTED`. */
  signal?: AbortSignal | undefined;
}

export interface PoolOptions {
  /** The most leased connections for each node. Default 64. */
  max?: number | undefined;
  /** How long an unused one stays open. Default 30,000. */
  idleMs?: number | undefined;
}

export interface CacheLimits {
  /** Default 64 MiB. */
  maxBytes?: number | undefined;
  /** The longest that a reply is kept. Default 60,000. */
  ttlMs?: number | undefined;
}

export interface ClusterOptions<Buffers extends boolean = boolean, Bigints extends boolean = boolean>
  extends CallOptions<Buffers, Bigints> {
  username?: string | null | undefined;
  password?: string | null | undefined;
  /** Asked for each new connection, and every `credentialsRefreshMs` to log the open ones in again. */
  credentials?: (() => Credentials | Promise<Credentials>) | undefined;
  /** Default 600,000. */
  credentialsRefreshMs?: number | undefined;
  /** Translates the addresses that servers announce, for NAT, tunnels and containers. */
  mapAddress?: MapAddress | undefined;
  /** Put in front of every key, and taken off the keys in replies. */
  keyPrefix?: string | undefined;
  /** `true`, or Node's TLS options. */
  tls?: boolean | TlsOptions | undefined;
  /** The connection name that `CLIENT LIST` shows. */
  name?: string | undefined;
  /** The connections that blocking commands lease. */
  pool?: PoolOptions | undefined;
  cacheLimits?: CacheLimits | undefined;
  /** The most unanswered commands for each node, past which calls reject with `QUEUE_FULL`. Default 500,000. */
  maxQueuedCommands?: number | undefined;
  /** The same limit in bytes. Default 256 MiB. */
  maxQueuedBytes?: number | undefined;
  /** How long a node may be silent while it is connected to and logged in to. Default 5,000. */
  connectTimeoutMs?: number | undefined;
  /** How often the slot map is reloaded when nothing is wrong. Default 30,000. */
  refreshIntervalMs?: number | undefined;
  /** Dial nothing before the first call or `ready()`. */
  lazyConnect?: boolean | undefined;
  /** The one seed is a single server, or a proxy that hides a cluster, so a call may have any keys. */
  standalone?: boolean | undefined;
}

/** The options of one call, all filled in. */
export interface CallSettings {
  readonly keyPrefix: string;
  readonly timeoutMs: number;
  /** How long it waits for a shard that is known to be unavailable. */
  readonly outageMs: number;
  readonly readFrom: ReadFrom;
  readonly buffers: boolean;
  readonly bigints: boolean;
  readonly idempotent: boolean;
  readonly exactlyOnce: boolean;
  readonly cache: boolean;
  readonly signal: AbortSignal | undefined;
  /** Set in a call of several steps, which has settings of its own. */
  deadline: Deadline | undefined;
}

export const DEFAULT_CALL_SETTINGS: CallSettings = {
  keyPrefix: '',
  timeoutMs: 30_000,
  outageMs: Infinity,
  readFrom: 'primary',
  buffers: false,
  bigints: false,
  idempotent: false,
  exactlyOnce: false,
  cache: false,
  signal: undefined,
  deadline: undefined,
};

export type SettingChanges = ViewOptions &
  Pick<ClusterOptions, 'keyPrefix'> & { deadline?: Deadline; outageMs?: number | undefined };

/** Spelled out, so that all settings share one hidden class. */
export function callSettings(base: CallSettings, changes: SettingChanges): CallSettings {
  const { failFast, outageMs = base.outageMs } = changes;
  return {
    keyPrefix: changes.keyPrefix ?? base.keyPrefix,
    timeoutMs: Math.ceil(changes.timeoutMs ?? base.timeoutMs),
    outageMs: failFast === undefined ? outageMs : failFast ? 0 : Infinity,
    readFrom: changes.readFrom ?? base.readFrom,
    buffers: changes.buffers ?? base.buffers,
    bigints: changes.bigints ?? base.bigints,
    idempotent: changes.idempotent ?? base.idempotent,
    exactlyOnce: changes.exactlyOnce ?? base.exactlyOnce,
    cache: changes.cache ?? base.cache,
    signal: changes.signal ?? base.signal,
    deadline: changes.deadline ?? base.deadline,
  };
}

/** For a word that can hold no blanks or quotes, so that any around it came with the file that it was read from. */
function unwrapped<T>(check: Check<T>): Check<T> {
  return (value, name) => check(typeof value === 'string' ? unwrap(value) : value, name);
}

function settingsGroup<T>(checks: Checks<T>): Check<Partial<T>> {
  const check = group(checks);
  return (value, name) => check(withoutUnset(value), name);
}

const login: Check<string> = (value, name) => {
  // The number may not be what was written: YAML reads 0123 as 83, and 1e3 as 1000.
  if (typeof value === 'number' || typeof value === 'boolean')
    throw invalidArgument(
      `The option ${name} must be a string, not a ${typeof value}. In YAML or JSON, put it in quotes.`,
    );
  if (value instanceof Uint8Array)
    throw invalidArgument(`The option ${name} must be a string, not bytes. Read its file as 'utf8'.`);
  return text(value, name);
};

const tlsObject = expecting<TlsOptions>("true, false or Node's TLS options", isObject);

const tls: Check<boolean | TlsOptions> = (value, name) => {
  const isOn = flagIn(value);
  if (isOn !== undefined) return isOn;
  const given = Object.entries(tlsObject(value, name)).filter(([, one]) => one !== null);
  return Object.fromEntries(given.map(([key, one]) => [key, tlsSetting(key, one)]));
};

function tlsSetting(name: string, value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (name === 'rejectUnauthorized') return flagIn(value) ?? true;
  if (name === 'servername') return unwrap(value);
  // A PEM file in one line of the environment has its newlines written out.
  return ['ca', 'cert', 'key'].includes(name) ? unwrap(value).replace(/(?:\\r)?\\n/g, '\n') : value;
}

const CALL_CHECKS: Checks<CallOptions> = {
  timeoutMs: duration,
  failFast: spelledFlag,
  readFrom: unwrapped(
    expecting("'primary', 'replica', 'nearest' or { zone }", (value) =>
      isObject(value)
        ? typeof value.zone === 'string' && value.zone !== ''
        : ['primary', 'replica', 'nearest'].includes(value as string),
    ),
  ),
  buffers: spelledFlag,
  bigints: spelledFlag,
  idempotent: spelledFlag,
  exactlyOnce: spelledFlag,
  cache: spelledFlag,
};

const VIEW_CHECKS: Checks<ViewOptions> = {
  ...CALL_CHECKS,
  signal: expecting('an AbortSignal', (value) => value instanceof AbortSignal),
};

const CLUSTER_CHECKS: Checks<ClusterOptions> = {
  ...CALL_CHECKS,
  username: login,
  password: login,
  credentials: callback(),
  credentialsRefreshMs: duration,
  mapAddress: callback(),
  keyPrefix: text,
  tls,
  name: unwrapped(
    expecting(
      'a name in printable ASCII with no spaces',
      (value) => typeof value === 'string' && /^[!-~]*$/.test(value),
    ),
  ),
  pool: settingsGroup<PoolOptions>({ max: limit, idleMs: duration }),
  cacheLimits: settingsGroup<CacheLimits>({ maxBytes: wholeNumber, ttlMs: duration }),
  maxQueuedCommands: limit,
  maxQueuedBytes: limit,
  connectTimeoutMs: duration,
  refreshIntervalMs: duration,
  lazyConnect: spelledFlag,
  standalone: spelledFlag,
};

export function checkViewOptions(options: unknown): ViewOptions {
  const misplaced = (name: string): boolean => name in CLUSTER_CHECKS && !(name in VIEW_CHECKS);
  const name = isObject(options) && Object.keys(options).find(misplaced);
  if (name) throw invalidArgument(`The option ${name} holds for the whole client: pass it to new Cluster().`);
  return checkOptions(withoutUnset(options), VIEW_CHECKS);
}

export function checkClusterOptions(options: unknown): ClusterOptions {
  if (isObject(options) && 'signal' in options) {
    throw invalidArgument('The option signal is for some calls, not the whole client: use with({ signal }).');
  }
  return checkOptions(withoutUnset(options), CLUSTER_CHECKS);
}
