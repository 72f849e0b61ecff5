import type { Field, Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { withoutPrefix } from '../protocol/slot';
import type { CommandSpec, FanOut, Merge } from '.';

/** Whether a reply is of the kind that its command gives. */
type ReplyCheck = (reply: RawReply | undefined, frame: Frame) => boolean;

export function isText(reply: unknown): reply is Field {
  return typeof reply === 'string' || Buffer.isBuffer(reply);
}

const ok: ReplyCheck = (reply) => reply === 'OK';
const count: ReplyCheck = (reply) => typeof reply === 'number';
const counter: ReplyCheck = (reply) => typeof reply === 'number' || typeof reply === 'bigint';
const value: ReplyCheck = (reply) => reply === null || isText(reply);
const keyed: ReplyCheck = (reply) => Array.isArray(reply) && isText(reply[0]);

function orNil(check: ReplyCheck): ReplyCheck {
  return (reply, frame) => reply === null || check(reply, frame);
}

function listOf(check: ReplyCheck): ReplyCheck {
  return (reply, frame) => Array.isArray(reply) && reply.every((item) => check(item, frame));
}

function pairsOf(check: ReplyCheck): ReplyCheck {
  return (reply, frame) =>
    Array.isArray(reply) &&
    reply.length % 2 === 0 &&
    reply.every((item, i) => (i % 2 === 0 ? isText(item) : check(item, frame)));
}

function sized(check: ReplyCheck, size: (frame: Frame) => number): ReplyCheck {
  return (reply, frame) => check(reply, frame) && (reply as RawReply[]).length === size(frame);
}

/** Spelled out, since an `mget` has a piece for each slot. */
const values: ReplyCheck = (reply, { fields }) => {
  if (!Array.isArray(reply) || reply.length !== fields.length) return false;
  for (const item of reply) if (item !== null && !isText(item)) return false;
  return true;
};

const textPairs: ReplyCheck = (reply) =>
  Array.isArray(reply) && reply.length % 2 === 0 && reply.every(isText);

const COMMANDS: [words: string, check: ReplyCheck][] = [
  ['GET', value],
  ['MGET', values],
  ['MSET WATCH', ok],
  ['DEL UNLINK EXISTS TOUCH WAIT', count],
  ['WAITAOF', sized(listOf(count), () => 2)],
  ['INCR INCRBY DECR DECRBY HINCRBY', counter],
  ['BITFIELD', listOf(orNil(counter))],
  ['HGETALL', textPairs],
  ['BLPOP BRPOP BZPOPMIN BZPOPMAX LMPOP BLMPOP ZMPOP BZMPOP', orNil(keyed)],
  ['XREAD XREADGROUP', orNil(listOf(keyed))],
];

const BY_WORD = new Map(COMMANDS.flatMap(([words, check]) => words.split(' ').map((word) => [word, check])));

const BY_MERGE: Record<Merge, ReplyCheck | undefined> = {
  same: undefined,
  anySuccess: undefined,
  sum: count,
  min: count,
  concat: listOf(isText),
  union: listOf(isText),
  random: value,
  // The first field is the subcommand.
  every: sized(listOf(count), ({ fields }) => fields.length - 1),
  sumPairs: sized(pairsOf(count), ({ fields }) => 2 * (fields.length - 1)),
};

/** Throws if the client goes on to take this reply apart, or to merge it, and it is not what that needs. */
export function checkReply(word: string, frame: Frame, reply: RawReply, fanOut?: FanOut): void {
  const check = fanOut === undefined || fanOut.to === 'one' ? BY_WORD.get(word) : BY_MERGE[fanOut.merge];
  if (check !== undefined && !check(reply, frame)) throw unexpectedReply(word);
}

/**
 * To be thrown while a connection hands over a reply. The call fails with `PROTOCOL` and the connection
 * is ended, since the reply may be that of another command, and then so would the next be.
 */
export function unexpectedReply(word: string): Error {
  return new Error(`it is not of the form that ${word} gives`);
}

/** Presents a reply as its typed method promises. */
export function transformReply(shape: CommandSpec['shape'], reply: RawReply, bigints: boolean): unknown {
  if (shape === 'record') return Array.isArray(reply) ? toRecord(reply) : reply;
  return shape === 'counter' && bigints ? toBigints(reply) : reply;
}

/** Takes the prefix off the keys that a reply names. */
export function stripPrefix(prefix: string, { namesKeys }: CommandSpec, reply: RawReply): void {
  if (namesKeys === undefined || !Array.isArray(reply)) return;
  for (const named of (namesKeys === 'first' ? [reply] : reply) as Field[][])
    named[0] = withoutPrefix(prefix, named[0] as Field);
}

function toBigints(reply: RawReply): unknown {
  if (Array.isArray(reply)) return reply.map(toBigints);
  return typeof reply === 'number' ? BigInt(reply) : reply;
}

type HashRecord = Record<string, RawReply | undefined>;

/** Hashes that are read in turn tend to have the same fields, and copying an object is quicker than growing one. */
let lastFields: RawReply[] = [];
let template: HashRecord | undefined;
const LARGEST_TEMPLATE = 100;

function templateFor(pairs: RawReply[]): HashRecord | undefined {
  const count = pairs.length / 2;
  if (count > LARGEST_TEMPLATE) return undefined;
  if (count === lastFields.length && lastFields.every((field, i) => field === pairs[2 * i])) {
    template ??= Object.fromEntries(lastFields.map((field) => [field, null]));
  } else {
    lastFields = pairs.filter((_, i) => i % 2 === 0);
    template = undefined;
  }
  return template;
}

function toRecord(pairs: RawReply[]): HashRecord {
  const known = templateFor(pairs);
  const record: HashRecord = { ...known };
  for (let i = 0; i < pairs.length; i += 2) {
    // A string that has served as a name before is quicker to look up than an equal one.
    const field = String(known ? lastFields[i >> 1] : pairs[i]);
    const value = pairs[i + 1];
    // Assigning to an inherited name would set the prototype, or throw where that is read-only.
    if (known === undefined && field in Object.prototype) {
      Object.defineProperty(record, field, { value, enumerable: true, writable: true, configurable: true });
    } else record[field] = value;
  }
  return record;
}
