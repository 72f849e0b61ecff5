import { invalidArgument } from '../../base/errors';
import { checkOptions, wholeNumber } from '../../base/validate';
import { type CommandSpec, expand } from '../../commands';
import { type Field, Frame, isArgument, toFields } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';
import { addPrefix } from '../prefix';

/** How the replies of a split command's pieces make its own. */
export type Gather = 'values' | 'ok' | 'sum';

const GATHER = new Map<string, Gather>([
  ['MGET', 'values'],
  ['MSET', 'ok'],
  ['DEL', 'sum'],
  ['UNLINK', 'sum'],
  ['EXISTS', 'sum'],
  ['TOUCH', 'sum'],
]);

/** Whether the command means the same when it is split by key. */
export function isSplittable(spec: CommandSpec): boolean {
  return GATHER.has(spec.name);
}

export function gatherOf(spec: CommandSpec): Gather {
  return GATHER.get(spec.name) as Gather;
}

/** What such a command gives for no keys. */
export function emptyReply(spec: CommandSpec): Reply {
  return { values: [], ok: 'OK', sum: 0 }[gatherOf(spec)];
}

/** Reads the arguments of a splittable command, or throws. */
export function splitArguments(
  spec: CommandSpec,
  given: unknown[],
  keyPrefix: string,
): { fields: Field[]; ttlMs: number | undefined } {
  const isMset = spec.name === 'MSET';
  const [entries, options] = given;
  const hasOptions =
    isMset && given.length === 2 && entries !== null && typeof entries === 'object' && !isArgument(entries);
  const ttlMs = hasOptions
    ? checkOptions<{ ttlMs: number }>(options, { ttlMs: wholeNumber }).ttlMs
    : undefined;
  const fields = toFields(spec.name, expand(spec, hasOptions ? [entries] : given));
  if (isMset && fields.length % 2 !== 0) {
    throw invalidArgument(`MSET takes a value for each key, but argument ${fields.length} has none.`, 'MSET');
  }
  if (keyPrefix !== '') addPrefix(keyPrefix, spec, fields);
  return { fields, ttlMs };
}

/** Sets the key at this position of `MSET`'s fields, and its expiry, in one step. */
export function expiringSet(fields: readonly Field[], at: number, ttlMs: number): Frame {
  return new Frame('SET', [fields[at] as Field, fields[at + 1] as Field, 'PX', String(ttlMs)]);
}
