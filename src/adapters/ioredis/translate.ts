import { BatchError, SlotwiseError } from '../../base/errors';
import { type CommandFacts, keyPositions, resolve, sortPatterns } from '../../commands';
import { prefixed } from '../../operations/prefix';
import type { Field } from '../../protocol/encode';

export type Callback = (error: Error | null, reply?: unknown) => void;

const TAKES_OBJECT: Record<string, number> = { MSET: 0, MSETNX: 0, HSET: 1, HMSET: 1 };

/** Takes a callback off the end of the arguments. */
export function takeCallback(args: unknown[]): Callback | undefined {
  return typeof args[args.length - 1] === 'function' ? (args.pop() as Callback) : undefined;
}

/** As ioredis does: arrays are flattened, `null` and `undefined` are empty, and anything else but bytes is made text. */
export function loosely(args: unknown[]): Field[] {
  for (let i = 0; i < args.length; i++) {
    const arg = args[i];
    if (typeof arg === 'string') continue;
    if (Array.isArray(arg)) return args.flat().map(toField);
    args[i] = toField(arg);
  }
  return args as Field[];
}

function toField(arg: unknown): Field {
  return arg instanceof Uint8Array ? (arg as Buffer) : String(arg ?? '');
}

/** The arguments for the core. Unlike the core's own prefix, this one touches key arguments and nothing else. */
export function toArguments(facts: CommandFacts, args: unknown[], keyPrefix: string): Field[] {
  const last = args[args.length - 1];
  const isPairs = typeof last === 'object' && last !== null && TAKES_OBJECT[facts.word] === args.length - 1;
  if (isPairs && !Array.isArray(last) && !(last instanceof Uint8Array)) {
    args[args.length - 1] = (last instanceof Map ? [...last] : Object.entries(last)).flat();
  }
  const fields = loosely(args);
  if (keyPrefix === '' || facts.assumed) return fields;
  const positions = keyPositions(resolve(facts, fields), fields);
  if (facts.word.startsWith('SORT')) positions.push(...sortPatterns(fields));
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
  'INVALID_ARGUMENT',
  'UNSUPPORTED',
  'PROTOCOL',
  'UNREACHABLE',
  'TLS',
  'INTEGER_RANGE',
]);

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
  const message = isReply ? cause.message : `Command timed out. ${cause.message}`;
  return new (isReply ? ReplyError : SlotwiseError)(cause.code, message, {
    outcome,
    command,
    node,
    cause: thrown,
  });
}

/** An error that the server gave. */
export class ReplyError extends SlotwiseError {
  override get name(): string {
    return 'ReplyError';
  }
}

/** Gives the promise back, having it call the callback too. What the callback throws is not the promise's to swallow. */
export function withCallback<T>(promise: Promise<T>, callback: Callback | undefined): Promise<T> {
  if (callback) {
    promise.then(
      (reply) => process.nextTick(callback, null, reply),
      (error) => process.nextTick(callback, error),
    );
  }
  return promise;
}
