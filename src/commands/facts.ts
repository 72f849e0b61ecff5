import type { Reply } from '../protocol/replies';
import { type Blocking, blockingOf } from './blocking';
import { parseCommandInfo } from './command-info';
import { KEY_FINDERS, type KeyFinder } from './keys';
import { refusalOf } from './refusals';
import { isRepeatable } from './repeatable';
import type { KeySpec, ListSpec, Row } from './row';
import { type Spread, spreadOf, unknownSubcommand } from './spread';
import { table } from './table';
import { keywordOf } from './tokens';

export interface CommandFacts {
  /** `'GET'`, `'OBJECT ENCODING'`. */
  readonly name: string;
  /** The first word on the wire, in upper case. */
  readonly word: string;
  /** It changes nothing, so it may be resent after a lost reply. */
  readonly repeatable: boolean;
  /** An error from it proves that it changed nothing. A script, or a module's command, may fail midway. */
  readonly atomic: boolean;
  /** The server may keep its connection waiting, and serve others meanwhile, while it works in the background. */
  readonly mayLinger: boolean;
  /** These facts are a guess: the command is not in the table, and the server has not been asked. */
  readonly assumed: boolean;
  /** A replica may serve it. */
  readonly readOnly: boolean;
  /** Its only key is argument 0. */
  readonly singleKey: boolean;
  readonly blocking: Blocking | undefined;
  /** Why it is never sent, and what to call instead. */
  readonly refusal: string | undefined;
  /** Set if it has no keys and one arbitrary node cannot answer for the cluster. */
  readonly spread: Spread | undefined;
  /** Its reply becomes an object, or holds integers that may pass 2^53. */
  readonly shape: 'record' | 'counter' | undefined;
  /** Where its reply names keys: as its first item, or as the first item of each. */
  readonly namesKeys: 'first' | 'each' | undefined;
  readonly keys: readonly KeySpec[];
  /** Takes the place of `keys`. */
  readonly findKeys: KeyFinder | undefined;
  readonly lists: readonly ListSpec[];
  readonly subcommands: ReadonlyMap<string, CommandFacts> | undefined;
}

const SHAPES: Readonly<Record<string, CommandFacts['shape']>> = {
  BITFIELD: 'counter',
  DECR: 'counter',
  DECRBY: 'counter',
  HGETALL: 'record',
  HINCRBY: 'counter',
  INCR: 'counter',
  INCRBY: 'counter',
};

const POPS = /^(B[LR]POP|BZPOPM(IN|AX)|B?[LZ]MPOP)$/;
const FLUSHES = new Set(['FLUSHALL', 'FLUSHDB']);
const FAILS_MIDWAY = new Set(['EVAL', 'EVALSHA', 'FCALL', 'MIGRATE']);

/** Commands that only servers send to each other, or that test the server itself. */
const INTERNAL = new Set(['PFDEBUG', 'PFSELFTEST', 'RESTORE-ASKING', 'XIDMPRECORD']);

/** The servers' documentation of these does not say that the vector is a list. */
const VECTOR: readonly ListSpec[] = [{ at: 1, after: 'VALUES' }];
const UNDOCUMENTED_LISTS: Readonly<Record<string, readonly ListSpec[]>> = { VADD: VECTOR, VSIM: VECTOR };

/** The lower-case names that get a method: every command that is neither refused nor internal. */
export const commandNames: readonly string[] = Object.keys(table)
  .filter((word) => !INTERNAL.has(word) && (table[word]?.subcommands || !refusalOf(word)))
  .map((word) => word.toLowerCase());

/** Filled on first use, with two spellings for each command, so that no input can make it grow. */
const derived = new Map<string, CommandFacts>();

/** The facts of a command in the table, in any letter case. */
export function lookup(word: string): CommandFacts | undefined {
  return derived.get(word) ?? lookupSlowly(keywordOf(word));
}

function lookupSlowly(word: string): CommandFacts | undefined {
  const row = table[word];
  if (row === undefined) return undefined;
  const facts = derived.get(word) ?? derive(word, undefined, row);
  derived.set(word, facts).set(word.toLowerCase(), facts);
  return facts;
}

/** The facts of the subcommand that `args` begins with. Those of the command stand in for an unknown one. */
export function resolve(facts: CommandFacts, args: readonly unknown[]): CommandFacts {
  return facts.subcommands?.get(keywordOf(args[0])) ?? facts;
}

/** The facts in one entry of `COMMAND INFO`. For a command that it lacks, a server gives nil, not an entry. */
export function factsFromServer(entry: Reply): CommandFacts {
  const [word, row] = parseCommandInfo(entry);
  return derive(word, undefined, row);
}

/** Cautious facts for a command that nothing is known of: a write, whose first argument may be its key. */
export function assumedFacts(word: string): CommandFacts {
  return Object.assign(derive(word.toUpperCase(), undefined, { keys: [{ at: 0 }] }), { assumed: true });
}

/** The only place that makes facts, so that they all share one hidden class. */
function derive(word: string, subcommand: string | undefined, row: Row): CommandFacts {
  const name = subcommand === undefined ? word : `${word} ${subcommand}`;
  const keys = row.keys ?? [];
  const findKeys = KEY_FINDERS[name];
  const children = Object.entries(row.subcommands ?? {}).map(
    ([child, childRow]) => [child, derive(word, child, childRow)] as const,
  );
  return {
    name,
    word,
    repeatable: isRepeatable(word, subcommand, row),
    atomic: row.readOnly === true || (word in table && !FAILS_MIDWAY.has(word)),
    mayLinger: row.admin === true || !(word in table) || FLUSHES.has(word),
    assumed: false,
    readOnly: row.readOnly === true,
    singleKey: findKeys === undefined && keys.length === 1 && keys.every(isFirstArgument),
    blocking: blockingOf(name, row),
    refusal: refusalOf(name),
    spread: children.some(([, child]) => child.spread) ? unknownSubcommand(name) : spreadOf(name, row),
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
