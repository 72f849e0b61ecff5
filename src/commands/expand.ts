import { types } from 'node:util';
import { invalidArgument, kindOf, type SlotwiseError } from '../base/errors';
import { isArgument } from '../protocol/encode';
import { keyPositions } from './keys';
import { OPTIONS, skipOptions } from './options';
import type { ListSpec } from './row';
import { type CommandSpec, resolve } from './spec';
import { keywordOf } from './tokens';

/** One array, object or Map: its index among the caller's arguments, and where its contents went. */
interface Expansion {
  readonly index: number;
  readonly start: number;
  readonly end: number;
}

/** `concat` is quicker than pushing, but copies all that came before, so it does not suit many arrays. */
const FEW_ARGUMENTS = 8;

/** Where the list begins in the commands that have options in front of it. XADD has the entry's ID too. */
const BEHIND_OPTIONS: Readonly<Record<string, (args: readonly unknown[]) => number>> = {
  GEOADD: (args) => skipOptions(OPTIONS.GEOADD, args),
  XADD: (args) => skipOptions(OPTIONS.XADD, args) + 1,
  ZADD: (args) => skipOptions(OPTIONS.ZADD, args),
};

/**
 * Replaces an array that stands for a whole list, and an object or Map that stands for pairs, with its
 * contents. Anywhere else these are mistakes that would store something the caller never meant, so they
 * throw. Gives `args` itself if it holds none.
 */
export function expand(spec: CommandSpec, args: unknown[]): unknown[] {
  for (let i = 0; i < args.length; i++) if (isComposite(args[i])) return flatten(resolve(spec, args), args);
  return args;
}

function flatten(spec: CommandSpec, args: readonly unknown[]): unknown[] {
  let flat: unknown[] = [];
  const expansions: Expansion[] = [];
  for (let index = 0; index < args.length; index++) {
    const arg = args[index];
    if (!isComposite(arg)) {
      flat.push(arg);
      continue;
    }
    const start = flat.length;
    if (Array.isArray(arg) && args.length <= FEW_ARGUMENTS) flat = flat.concat(arg);
    else if (Array.isArray(arg)) for (const item of arg) flat.push(item);
    else if (isPlainObject(arg)) for (const field of Object.keys(arg)) flat.push(field, arg[field]);
    else if (types.isMap(arg)) for (const [field, value] of arg) flat.push(field, value);
    else throw unusable(spec, `Argument ${index + 1}`, arg);
    expansions.push({ index, start, end: flat.length });
  }
  for (const expansion of expansions) check(spec, args[expansion.index], expansion, flat);
  return flat;
}

function check(spec: CommandSpec, arg: unknown, expansion: Expansion, flat: readonly unknown[]): void {
  const { index, start, end } = expansion;
  const isArray = Array.isArray(arg);
  const standsFor = (list: ListSpec) =>
    (isArray || list.pairs) &&
    (list.tail === undefined || list.tail === flat.length - end) &&
    beginsAt(spec, list, start, flat);
  if (!spec.lists.some(standsFor)) throw unusable(spec, `Argument ${index + 1}`, arg);

  for (let i = start; i < end; i++) {
    if (isArgument(flat[i])) continue;
    const place = isArray ? `Item ${i - start + 1}` : `Entry ${((i - start) >> 1) + 1}`;
    throw unusable(spec, `${place} of argument ${index + 1}`, flat[i]);
  }
}

function beginsAt(spec: CommandSpec, list: ListSpec, start: number, flat: readonly unknown[]): boolean {
  if (list.at === 'keys') return keyPositions(spec, flat).at(-1) === start - 1;
  if (list.at === 'options') return BEHIND_OPTIONS[spec.name]?.(flat) === start;
  return list.after === undefined ? list.at === start : keywordOf(flat[start - list.at - 1]) === list.after;
}

function isComposite(arg: unknown): arg is object {
  return typeof arg === 'object' && arg !== null && !ArrayBuffer.isView(arg);
}

/** Goes by the depth of the prototype chain, since a test runner's sandbox has an `Object` of its own. */
function isPlainObject(arg: object): arg is Record<string, unknown> {
  const prototype = Object.getPrototypeOf(arg);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function unusable({ name }: CommandSpec, place: string, arg: unknown): SlotwiseError {
  const isInstance = isComposite(arg) && !Array.isArray(arg) && !isPlainObject(arg);
  const kind = isInstance ? `an instance of ${arg.constructor?.name || 'a class'}` : kindOf(arg);
  const advice = isComposite(arg)
    ? ' Pass a list as one flat array; to store a value, serialize it first.'
    : '';
  return invalidArgument(
    `${place} of ${name} is ${kind} where a string, a Buffer, a number or a bigint belongs.${advice}`,
    name,
  );
}
