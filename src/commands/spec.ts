import type { Reply } from '../protocol/reader';
import { type Blocking, blockingOf } from './blocking';
import { parseCommandInfo } from './command-info';
import { type FanOut, fanOutOf, unknownSubcommand } from './fan-out';
import { KEY_FINDERS, type KeyFinder } from './keys';
import { isRetryable } from './retryable';
import type { KeySpec, ListSpec, Row } from './row';
import { table } from './table';
import { keywordOf } from './tokens';
import { unsupportedReasonOf } from './unsupported';

export interface CommandSpec {
  /** `'GET'`, `'OBJECT ENCODING'`. */
  readonly name: string;
  /** The first word on the wire, in upper case. */
  readonly word: string;
  /** It changes nothing, so it may be resent after a lost reply. */
  readonly retryable: boolean;
  /** An error from it proves that it changed nothing. A script, or a module's command, may fail midway. */
  readonly atomic: boolean;
  /** The server may keep its connection waiting, and serve others meanwhile, while it works in the background. */
  readonly runsInBackground: boolean;
  /** Set on a write that can change keys which it does not name. */
  readonly changesAnyKey: 'always' | 'if it names none' | undefined;
  /** This spec is a guess: the command is not in the table, and the server has not been asked. */
  readonly assumed: boolean;
  /** A replica may serve it. */
  readonly readOnly: boolean;
  /** It is a read that never keeps a server busy for long. */
  readonly fast: boolean;
  /** Its only key is argument 0. */
  readonly singleKey: boolean;
  readonly blocking: Blocking | undefined;
  /** Why it is never sent, and what to call instead. */
  readonly unsupportedReason: string | undefined;
  /** Set if it has no keys and one arbitrary node cannot answer for the cluster. */
  readonly fanOut: FanOut | undefined;
  /** Its reply becomes an object, or holds integers that may pass 2^53. */
  readonly shape: 'record' | 'counter' | undefined;
  /** Where its reply names keys: as its first item, or as the first item of each. */
  readonly namesKeys: 'first' | 'each' | undefined;
  readonly keys: readonly KeySpec[];
  /** Takes the place of `keys`. */
  readonly findKeys: KeyFinder | undefined;
  readonly lists: readonly ListSpec[];
  readonly subcommands: ReadonlyMap<string, CommandSpec> | undefined;
}

const SHAPES: Readonly<Record<string, CommandSpec['shape']>> = {
  BITFIELD: 'counter',
  DECR: 'counter',
  DECRBY: 'counter',
  HGETALL: 'record',
  HINCRBY: 'counter',
  INCR: 'counter',
  INCRBY: 'counter',
};

const POPS = /^(B[LR]POP|BZPOPM(IN|AX)|B?[LZ]MPOP)$/;
const SCRIPTS = /^(EVAL|EVALSHA|FCALL)$/;
const FLUSHES = new Set(['FLUSHALL', 'FLUSHDB']);
const FAILS_MIDWAY = new Set(['EVAL', 'EVALSHA', 'FCALL', 'MIGRATE']);

/** Commands that only servers send to each other, or that test the server itself. */
const INTERNAL = new Set(['PFDEBUG', 'PFSELFTEST', 'RESTORE-ASKING', 'XIDMPRECORD']);

/** The servers' documentation of these does not say that the vector is a list. */
const VECTOR: readonly ListSpec[] = [{ at: 1, after: 'VALUES' }];
const UNDOCUMENTED_LISTS: Readonly<Record<string, readonly ListSpec[]>> = { VADD: VECTOR, VSIM: VECTOR };

/** The lower-case names that get a method: every command that is neither refused nor internal. */
export const commandNames: readonly string[] = Object.keys(table)
  .filter((word) => !INTERNAL.has(word) && (table[word]?.subcommands || !unsupportedReasonOf(word)))
  .map((word) => word.toLowerCase());

/** Filled on first use, with two spellings for each command, so that no input can make it grow. */
const derived = new Map<string, CommandSpec>();

/** The spec of a command in the table, in any letter case. */
export function lookup(word: string): CommandSpec | undefined {
  return derived.get(word) ?? lookupSlowly(keywordOf(word));
}

function lookupSlowly(word: string): CommandSpec | undefined {
  const row = table[word];
  if (row === undefined) return undefined;
  const spec = derived.get(word) ?? derive(word, undefined, row);
  derived.set(word, spec).set(word.toLowerCase(), spec);
  return spec;
}

/** The spec of the subcommand that `args` begins with. The command's own stands in for an unknown one. */
export function resolve(spec: CommandSpec, args: readonly unknown[]): CommandSpec {
  return spec.subcommands?.get(keywordOf(args[0])) ?? spec;
}

/** The same command, with its reply left as the server gives it. */
export function untransformed(spec: CommandSpec): CommandSpec {
  return spec.shape === undefined ? spec : { ...spec, shape: undefined };
}

/** The spec in one entry of `COMMAND INFO`. For a command that it lacks, a server gives nil, not an entry. */
export function specFromServer(entry: Reply): CommandSpec {
  const [word, row] = parseCommandInfo(entry);
  return derive(word, undefined, row);
}

/** A cautious spec for a command that nothing is known of: a write, whose first argument may be its key. */
export function assumedSpec(word: string): CommandSpec {
  return Object.assign(derive(word.toUpperCase(), undefined, { keys: [{ at: 0 }] }), { assumed: true });
}

/** The only place that makes a spec, so that they all share one hidden class. */
function derive(word: string, subcommand: string | undefined, row: Row): CommandSpec {
  const name = subcommand === undefined ? word : `${word} ${subcommand}`;
  const keys = row.keys ?? [];
  const findKeys = KEY_FINDERS[name];
  const children = Object.entries(row.subcommands ?? {}).map(
    ([child, childRow]) => [child, derive(word, child, childRow)] as const,
  );
  return {
    name,
    word,
    retryable: isRetryable(word, subcommand, row),
    atomic: row.readOnly === true || (word in table && !FAILS_MIDWAY.has(word)),
    runsInBackground: row.admin === true || row.module === true || !(word in table) || FLUSHES.has(word),
    changesAnyKey:
      FLUSHES.has(word) || word === 'SWAPDB' ? 'always' : SCRIPTS.test(word) ? 'if it names none' : undefined,
    assumed: false,
    readOnly: row.readOnly === true,
    fast: row.fast === true,
    singleKey: findKeys === undefined && keys.length === 1 && keys.every(isFirstArgument),
    blocking: blockingOf(name, row),
    unsupportedReason: unsupportedReasonOf(name),
    fanOut: children.some(([, child]) => child.fanOut) ? unknownSubcommand(name) : fanOutOf(name, row),
    shape: SHAPES[name],
    namesKeys: POPS.test(name) ? 'first' : name.startsWith('XREAD') ? 'each' : undefined,
    keys,
    findKeys,
    lists: row.lists ?? UNDOCUMENTED_LISTS[name] ?? [],
    subcommands: children.length > 0 ? new Map(children) : undefined,
  };
}

function isFirstArgument({ at, after, last, counted }: KeySpec): boolean {
  return at === 0 && after === undefined && last === undefined && counted === undefined;
}
