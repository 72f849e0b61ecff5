import { isIP } from 'node:net';
import type { MoveOptions } from '../admin/reshard';
import { invalidArgument, kindOf, quote } from '../base/errors';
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
  /** Puts a relay in front of each node, which `silenceConnections` needs. */
  proxy?: boolean | undefined;
}

export type Rule = readonly [expected: string, test: (value: unknown) => boolean];

function integer(least: number, most: number): Rule {
  return [
    `an integer from ${least} to ${most}`,
    (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
  ];
}

function listOf(expected: string, test: Rule[1]): Rule {
  return [`an array of ${expected}`, (value) => Array.isArray(value) && Array.from(value).every(test)];
}

const isRecord = (value: unknown): value is object => kindOf(value) === 'an object';

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const TEXT: Rule = ['a string that is not empty', (value) => typeof value === 'string' && value !== ''];
export const DURATION = integer(0, LONGEST_TIMER_MS);
export const SLOT = integer(0, SLOT_COUNT - 1);
export const SLOTS = listOf(`integers from 0 to ${SLOT_COUNT - 1}`, SLOT[1]);
export const KEYS = listOf('keys', isArgument);

const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];

export const SERVER_RULES: Record<keyof ServerOptions, Rule> = {
  server: TEXT,
  config: [
    'an object of strings and numbers',
    (value) =>
      isRecord(value) && Object.values(value).every((v) => typeof v === 'string' || Number.isFinite(v)),
  ],
  password: TEXT,
  tls: ['true, false or an object', (value) => typeof value === 'boolean' || isRecord(value)],
};

export const START_RULES: Record<keyof StartOptions, Rule> = {
  primaries: integer(1, 100),
  replicas: integer(0, 10),
  nodeTimeoutMs: integer(100, LONGEST_TIMER_MS),
  ...SERVER_RULES,
  proxy: FLAG,
};

const [, areHosts] = listOf(
  'hosts',
  (name) => typeof name === 'string' && (isIP(name) > 0 || /^[\w*.-]+$/.test(name)),
);

export const TLS_RULES: Record<keyof TlsSetup, Rule> = {
  names: [
    'an array of one or more host names or addresses',
    (value) => areHosts(value) && String(value) !== '',
  ],
  clientCertificates: FLAG,
};

export const MOVE_RULES: Record<keyof MoveOptions, Rule> = {
  method: ["'keys' or 'atomic'", (value) => value === 'keys' || value === 'atomic'],
  pauseMs: DURATION,
  slotsPerStep: integer(1, SLOT_COUNT),
  onProgress: ['a function', (value) => typeof value === 'function'],
};

export function check(name: string, value: unknown, [expected, test]: Rule): void {
  if (!test(value)) throw invalidArgument(`${name} must be ${expected}.`);
}

export function checkOptions(method: string, options: unknown, rules: Record<string, Rule>): void {
  check(`The options of ${method}`, options, ['an object', isRecord]);
  for (const [name, value] of Object.entries(options as object)) {
    if (!Object.hasOwn(rules, name))
      throw invalidArgument(
        `${method} has no option ${quote(name)}. It takes ${Object.keys(rules).join(', ')}.`,
      );
    if (value !== undefined) check(`The ${name} option of ${method}`, value, rules[name] as Rule);
  }
}
