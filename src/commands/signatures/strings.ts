import type {
  Decimal,
  Expiry,
  Flag,
  Integer,
  Key,
  List,
  Mode,
  Options,
  Pairs,
  Result,
  Token,
  Uncounted,
  Value,
  Wide,
} from './vocabulary';

type Comparison = [test: Token<'IFEQ' | 'IFNE' | 'IFDEQ' | 'IFDNE'>, valueOrDigest: Value];
type SetCondition = Flag<'NX' | 'XX'> | Comparison;
type SetExpiry = Expiry | Flag<'KEEPTTL'>;
type BitRange =
  [] | [start: Integer] | [start: Integer, end: Integer, ...unit: Options<Flag<'BYTE' | 'BIT'>>];
type BitOperation = Token<'AND' | 'OR' | 'XOR' | 'NOT' | 'DIFF' | 'DIFF1' | 'ANDOR' | 'ONE'>;
type MatchOptions = Options<
  Flag<'IDX'>,
  [option: Token<'MINMATCHLEN'>, length: Integer],
  Flag<'WITHMATCHLEN'>
>;
type Span = [start: number, end: number];
type Matches<M extends Mode> = [
  M['bulk'],
  [inFirst: Span, inSecond: Span, length?: number][],
  M['bulk'],
  number,
];

export interface StringCommands<M extends Mode> {
  /** Gives the new length in bytes. */
  append(key: Key, value: Value): Result<M, number>;
  decr(key: Key): Result<M, M['counter']>;
  decrby(key: Key, decrement: Integer): Result<M, M['counter']>;
  /** Deletes the key if its value, or that value's digest, passes the test. Redis 8.4 and later. */
  delex(key: Key, ...condition: Options<Comparison>): Result<M, number>;
  /** Deletes the key if it holds this value. Valkey 9 and later. */
  delifeq(key: Key, value: Value): Result<M, number>;
  /** A hash of the value, for `IFDEQ` and `IFDNE`. Redis 8.4 and later. */
  digest(key: Key): Result<M, M['bulk'] | null>;
  get(key: Key): Result<M, M['bulk'] | null>;
  getdel(key: Key): Result<M, M['bulk'] | null>;
  /** Reads the value, and sets or removes its expiry. */
  getex(key: Key, ...expiry: Options<Expiry | Flag<'PERSIST'>>): Result<M, M['bulk'] | null>;
  /** The bytes from `start` to `end`, both included; negative offsets count from the end. */
  getrange(key: Key, start: Integer, end: Integer): Result<M, M['bulk']>;
  /** Sets the value and gives the old one. */
  getset(key: Key, value: Value): Result<M, M['bulk'] | null>;
  incr(key: Key): Result<M, M['counter']>;
  incrby(key: Key, increment: Integer): Result<M, M['counter']>;
  incrbyfloat(key: Key, increment: Decimal): Result<M, M['bulk']>;
  /** Increments within bounds and sets an expiry; gives the value and what was added. Redis 8.8 and later. */
  increx(
    key: Key,
    option: Token<'BYFLOAT'>,
    increment: Decimal,
    ...options: Value[]
  ): Result<M, [value: M['bulk'], added: M['bulk']]>;
  increx(
    key: Key,
    ...options: Value[]
  ): Result<M, [value: Wide<M>, added: Wide<M>] | [value: M['bulk'], added: M['bulk']]>;
  /** The longest common subsequence of two values; with `LEN` its length, with `IDX` where it lies. */
  lcs(first: Key, second: Key): Result<M, M['bulk']>;
  lcs(first: Key, second: Key, option: Token<'LEN'>): Result<M, number>;
  lcs(first: Key, second: Key, ...options: MatchOptions): Result<M, Matches<M>>;
  /** The values of keys in any slots, in the order of the keys. */
  mget(...keys: List<Key>): Result<M, (M['bulk'] | null)[]>;
  /** Sets keys in any slots. Only keys that share a hash tag are set atomically. */
  mset<T extends Pairs<T>>(entries: T, options?: { ttlMs?: number | undefined }): Result<M, 'OK'>;
  mset(key: Key, value: Value, ...more: Value[]): Result<M, 'OK'>;
  mset<Args extends Value[]>(...keysAndValues: Uncounted<Args>): Result<M, 'OK'>;
  /** Sets keys of one slot, with one expiry. Gives 0 if the condition failed. Redis 8.4, Valkey 9.1. */
  msetex<T extends Pairs<T>>(
    numkeys: Integer,
    entries: T,
    ...options: Options<Flag<'NX' | 'XX'>, SetExpiry>
  ): Result<M, number>;
  msetex(numkeys: Integer, ...entriesAndOptions: Value[]): Result<M, number>;
  /** Sets all of these keys of one slot and gives 1, or, if any exists, sets none and gives 0. */
  msetnx<T extends Pairs<T>>(entries: T): Result<M, number>;
  msetnx(key: Key, value: Value, ...more: Value[]): Result<M, number>;
  msetnx<Args extends Value[]>(...keysAndValues: Uncounted<Args>): Result<M, number>;
  psetex(key: Key, milliseconds: Integer, value: Value): Result<M, 'OK'>;
  set(key: Key, value: Value, ...expiry: Options<SetExpiry>): Result<M, 'OK'>;
  /** Gives `null` if the condition kept it from setting the key. */
  set(key: Key, value: Value, ...options: Options<SetCondition, SetExpiry>): Result<M, 'OK' | null>;
  /** With `GET`, gives the old value. */
  set(
    key: Key,
    value: Value,
    ...options: Options<SetCondition, SetExpiry, Flag<'GET'>>
  ): Result<M, M['bulk'] | null>;
  setex(key: Key, seconds: Integer, value: Value): Result<M, 'OK'>;
  /** Gives 1 if it set the key, 0 if the key existed. */
  setnx(key: Key, value: Value): Result<M, number>;
  /** Overwrites from a byte offset on, and gives the new length. */
  setrange(key: Key, offset: Integer, value: Value): Result<M, number>;
  /** The length in bytes. */
  strlen(key: Key): Result<M, number>;
  /** An old name for `getrange`. */
  substr(key: Key, start: Integer, end: Integer): Result<M, M['bulk']>;

  /** The number of bits that are 1. */
  bitcount(key: Key, ...range: BitRange): Result<M, number>;
  /** One reply for each `GET`, `SET` and `INCRBY`; `null` where `OVERFLOW FAIL` stopped it. */
  bitfield(key: Key, ...operations: List<Value>): Result<M, (M['counter'] | null)[]>;
  /** The `GET` operations of `bitfield`, which a replica may serve. */
  bitfield_ro(key: Key, ...operations: Value[]): Result<M, Wide<M>[]>;
  /** Combines values of one slot bit by bit, and gives the length of the result in bytes. */
  bitop(operation: BitOperation, destination: Key, ...keys: List<Key>): Result<M, number>;
  /** The offset of the first bit that equals `bit`, or -1. */
  bitpos(key: Key, bit: Integer, ...range: BitRange): Result<M, number>;
  getbit(key: Key, offset: Integer): Result<M, number>;
  /** Gives the bit's old value. */
  setbit(key: Key, offset: Integer, bit: Integer): Result<M, number>;
}
