import type { CommandFacts } from '../commands';
import type { Field } from '../protocol/encode';
import type { RawReply } from '../protocol/replies';
import { withoutPrefix } from '../protocol/slot';

/** Presents a reply as its typed method promises. */
export function shapeReply(shape: CommandFacts['shape'], reply: RawReply, bigints: boolean): unknown {
  if (shape === 'record') return Array.isArray(reply) ? toRecord(reply) : reply;
  return shape === 'counter' && bigints ? toBigints(reply) : reply;
}

/** Takes the prefix off the keys that a reply names. */
export function stripPrefix(prefix: string, { namesKeys }: CommandFacts, reply: RawReply): void {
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
