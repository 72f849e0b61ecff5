import { isIP } from 'node:net';
import { isListOf, isName, oneOf } from '../admin/options';
import type { MoveOptions } from '../admin/reshard/reshard';
import { LONGEST_TIMER_MS } from '../base/timers';
import { type Check, type Checks, callback, expecting, flag, group, isObject } from '../base/validate';
import { isArgument } from '../protocol/encode';
import { SLOT_COUNT } from '../protocol/slot';
import type { TlsSetup } from './certificates';

export interface ServerOptions {
  /** The server program. Default: `SLOTWISE_SERVER`, or else `redis-server` or `valkey-server` on the PATH. */
  server?: string | undefined;
  /** More settings for every server, such as `{ appendonly: 'yes' }`. */
  config?: Record<string, string | number> | undefined;
  /** The default user's password. */
  password?: string | undefined;
  /** TLS only, with certificates that the `openssl` program makes. */
  tls?: boolean | TlsSetup | undefined;
}

export interface StartOptions extends ServerOptions {
  /** Default 3. */
  primaries?: number | undefined;
  /** For each primary. Default 0. */
  replicas?: number | undefined;
  /** The servers' `cluster-node-timeout`. Default 2,000. */
  nodeTimeoutMs?: number | undefined;
  /** Puts a relay in front of each node, which `silenceConnections`, `shapeLink` and `partition` need. */
  proxy?: boolean | undefined;
}

/** The link between a node and its clients. What is left out has no delay, or no limit. */
export interface LinkShape {
  /** Half of it is added in each direction. */
  roundTripMs?: number | undefined;
  /** From the clients to the server, for all of their connections together. */
  uploadBytesPerSecond?: number | undefined;
  /** From the server to the clients, for all of their connections together. */
  downloadBytesPerSecond?: number | undefined;
}

export interface PartitionOptions {
  /** Whom the nodes are cut off from. Default `'all'`. */
  from?: 'peers' | 'clients' | 'all' | undefined;
}

function integerBetween(least: number, most: number): Check<number> {
  const isInRange = (value: unknown): boolean =>
    Number.isInteger(value) && (value as number) >= least && (value as number) <= most;
  return expecting(`an integer from ${least} to ${most}`, isInRange, true);
}

function numberBetween(least: number, most: number): Check<number> {
  const range = most === Infinity ? `of at least ${least}` : `from ${least} to ${most}`;
  const isInRange = (value: unknown): boolean => typeof value === 'number' && value >= least && value <= most;
  return expecting(`a number ${range}`, isInRange, true);
}

const name = expecting<string>('a string that is not empty', isName);
const isHost = (value: unknown): boolean =>
  typeof value === 'string' && (isIP(value) > 0 || /^[\w*.-]+$/.test(value));

export const milliseconds = integerBetween(0, LONGEST_TIMER_MS);
export const keyList = expecting<readonly (string | Uint8Array)[]>(
  'an array of keys',
  (value) => Array.isArray(value) && Array.from(value).every(isArgument),
);

const tlsObject = expecting('true, false or an object', isObject);
const tlsSetup = group<TlsSetup>({
  names: expecting('an array of one or more host names or addresses', (value) => isListOf(value, isHost)),
  clientCertificates: flag,
});

export const SERVER_CHECKS: Checks<ServerOptions> = {
  server: name,
  config: expecting(
    'an object of strings and numbers',
    (value) =>
      isObject(value) && Object.values(value).every((v) => typeof v === 'string' || Number.isFinite(v)),
  ),
  password: name,
  tls: (value, option) => (typeof value === 'boolean' ? value : tlsSetup(tlsObject(value, option), option)),
};

export const START_CHECKS: Checks<StartOptions> = {
  primaries: integerBetween(1, 100),
  replicas: integerBetween(0, 10),
  nodeTimeoutMs: integerBetween(100, LONGEST_TIMER_MS),
  ...SERVER_CHECKS,
  proxy: flag,
};

const bandwidth = numberBetween(1, Infinity);

export const SHAPE_CHECKS: Checks<LinkShape> = {
  roundTripMs: numberBetween(0, LONGEST_TIMER_MS),
  uploadBytesPerSecond: bandwidth,
  downloadBytesPerSecond: bandwidth,
};

export const PARTITION_CHECKS: Checks<PartitionOptions> = { from: oneOf('peers', 'clients', 'all') };

export const MOVE_CHECKS: Checks<MoveOptions> = {
  method: oneOf('keys', 'atomic'),
  pauseMs: milliseconds,
  slotsPerStep: integerBetween(1, SLOT_COUNT),
  onProgress: callback(),
};
