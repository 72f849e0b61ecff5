import { BatchError, SlotwiseError } from '../../base/errors';
import { nextTick } from '../../base/timers';
import { type CommandSpec, keyPositions, resolve, sortPatterns } from '../../commands';
import { CrossSlotError } from '../../operations/common-slot';
import { prefixed } from '../../operations/prefix';
import type { Field } from '../../protocol/encode';

// biome-ignore lint/suspicious/noExplicitAny: code written for ioredis expects to use a reply unchecked
export type Loose = any;

export type Callback<T = Loose> = (error: Error | null, reply?: T) => void;

/** Where these commands take an object or a `Map`, as their last argument. */
const PAIRS_AT = new Map(Object.entries({ MSET: 0, MSETNX: 0, HSET: 1, HMSET: 1 }));

/** Takes a callback off the end of the arguments. */
export function takeCallback(args: unknown[]): Callback | undefined {
  return typeof args[args.length - 1] === 'function' ? (args.pop() as Callback) : undefined;
}

/**
 * As ioredis does: arrays are flattened by one level, `null` and `undefined` are empty, and anything else but
 * bytes is made text. `args` may be reused for the result.
 */
export function loosely(args: unknown[], word = ''): Field[] {
  for (let i = 0; i < args.length; i++) {
    const arg = args[i];
    if (typeof arg === 'string') continue;
    if (isCollection(arg)) return flatten(args, word);
    args[i] = toField(arg);
  }
  return args as Field[];
}

function isCollection(arg: unknown): arg is object {
  return typeof arg === 'object' && arg !== null && !(arg instanceof Uint8Array);
}

function flatten(args: unknown[], word: string): Field[] {
  const flat: unknown[] = [];
  for (const arg of args) {
    if (Array.isArray(arg)) for (const item of arg) flat.push(item);
    else flat.push(arg);
  }
  const last = flat[flat.length - 1];
  if (isCollection(last) && PAIRS_AT.get(word.toUpperCase()) === flat.length - 1) {
    flat.pop();
    if (last instanceof Map) for (const [field, value] of last) flat.push(field, value);
    else for (const field of Object.keys(last)) flat.push(field, (last as Loose)[field]);
  }
  return flat.map(toField);
}

function toField(arg: unknown): Field {
  if (typeof arg === 'string') return arg;
  return arg instanceof Uint8Array ? (arg as Buffer) : String(arg ?? '');
}

/** Unlike the core's own prefix, this one touches key arguments and nothing else. */
export function withPrefix(spec: CommandSpec, fields: Field[], keyPrefix: string): Field[] {
  if (keyPrefix === '' || spec.assumed) return fields;
  const positions = keyPositions(resolve(spec, fields), fields);
  if (spec.word.startsWith('SORT')) positions.push(...sortPatterns(fields));
  for (const at of positions) fields[at] = prefixed(keyPrefix, fields[at] as Field);
  return fields;
}

/** With ioredis a `…Buffer` method gives status replies as bytes too, and `stringNumbers` gives integers as text. */
export function toReply(reply: unknown, buffers: boolean, stringNumbers: boolean): unknown {
  if (Array.isArray(reply)) return reply.map((item) => toReply(item, buffers, stringNumbers));
  if (typeof reply === 'string') return buffers ? Buffer.from(reply) : reply;
  return stringNumbers && (typeof reply === 'number' || typeof reply === 'bigint') ? String(reply) : reply;
}

const OWN_CODES = new Set([
  'TIMEOUT',
  'CONNECTION_LOST',
  'QUEUE_FULL',
  'UNAVAILABLE',
  'INVALID_ARGUMENT',
  'UNSUPPORTED',
  'PROTOCOL',
  'UNREACHABLE',
  'TLS',
  'HANDSHAKE',
  'CREDENTIALS',
  'INTEGER_RANGE',
]);

export function refusal(code: string, message: string, cause?: unknown): SlotwiseError {
  return new SlotwiseError(code, message, { outcome: 'not-applied', cause });
}

export function connectionClosed(
  details = { outcome: 'not-applied' } as Pick<SlotwiseError, 'outcome'>,
): SlotwiseError {
  return new SlotwiseError('CLOSED', 'Connection is closed.', details);
}

/** Still a `SlotwiseError` with its outcome, but under the name and the words that ioredis code looks for. */
export function toError(thrown: unknown): Error {
  if (!(thrown instanceof SlotwiseError)) return thrown as Error;
  if (thrown.code === 'CLOSED') return connectionClosed(thrown);
  const cause = thrown instanceof BatchError ? (thrown.cause as SlotwiseError) : thrown;
  const isReply = !OWN_CODES.has(cause.code);
  if (!isReply && cause.code !== 'TIMEOUT') return thrown;
  const { outcome, command, node } = thrown;
  return new (isReply ? ReplyError : SlotwiseError)(cause.code, wording(cause), {
    outcome,
    command,
    node,
    cause: thrown,
  });
}

function wording(error: SlotwiseError): string {
  const { code, message } = error;
  if (code === 'TIMEOUT') return 'Command timed out';
  const isOurs = error instanceof CrossSlotError;
  return isOurs ? `CROSSSLOT Keys in request don't hash to the same slot. ${message}` : message;
}

/** An error that the server gave. */
export class ReplyError extends SlotwiseError {
  override get name(): string {
    return 'ReplyError';
  }
}

/** Gives the promise back, having it call the callback too. What the callback throws is not the promise's to swallow. */
export function withCallback<T>(promise: Promise<T>, callback: Callback | undefined): Promise<T> {
  // rate-limiter-flexible calls `exec(true)`.
  if (typeof callback === 'function') {
    promise.then(
      (reply) => nextTick(callback, null, reply),
      (error) => nextTick(callback, error),
    );
  }
  return promise;
}
