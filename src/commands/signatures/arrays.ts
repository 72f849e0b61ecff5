import type {
  Flag,
  IfGiven,
  InfoReply,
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

type Range = [start: Integer, end: Integer];
type Bound = Integer | '-' | '+';
type Test = Token<'EXACT' | 'MATCH' | 'GLOB' | 'RE'>;
type Indexed<M extends Mode> = [index: Wide<M>, value: M['bulk']][];

/** Sparse arrays, in Redis 8.8 and later. A range includes both ends, and an empty place reads as `null`. */
export interface ArrayCommands<M extends Mode> {
  /** The number of places that hold a value. */
  arcount(key: Key): Result<M, number>;
  /** Gives how many of the places held a value. */
  ardel(key: Key, ...indexes: List<Integer>): Result<M, number>;
  ardelrange(key: Key, ...startsAndEnds: List<Integer>): Result<M, number>;
  arget(key: Key, index: Integer): Result<M, M['bulk'] | null>;
  argetrange(key: Key, ...range: Range): Result<M, (M['bulk'] | null)[]>;
  /** The indexes of the values that pass the tests; with `WITHVALUES`, the values too. */
  argrep<Args extends (Token<'AND' | 'OR' | 'LIMIT' | 'WITHVALUES' | 'NOCASE'> | Value)[]>(
    key: Key,
    start: Bound,
    end: Bound,
    test: Test,
    operand: Value,
    ...moreTestsAndOptions: Args
  ): Result<M, IfGiven<Args, 'WITHVALUES', Indexed<M>, Wide<M>[]>>;
  arinfo(key: Key, ...options: Options<Flag<'FULL'>>): Result<M, InfoReply<M>>;
  /** Writes from the array's cursor on, and gives the last index that it wrote. */
  arinsert(key: Key, ...values: List<Value>): Result<M, Wide<M>>;
  arlastitems(key: Key, count: Integer, ...options: Options<Flag<'REV'>>): Result<M, (M['bulk'] | null)[]>;
  /** One more than the highest index in use. */
  arlen(key: Key): Result<M, Wide<M>>;
  armget(key: Key, ...indexes: List<Integer>): Result<M, (M['bulk'] | null)[]>;
  /** Gives how many of the places were empty. */
  armset<T extends Pairs<T>>(key: Key, entries: T): Result<M, number>;
  armset(key: Key, index: Integer, value: Value, ...more: Value[]): Result<M, number>;
  armset<Args extends Value[]>(key: Key, ...indexesAndValues: Uncounted<Args>): Result<M, number>;
  /** Where `arinsert` would write; `null` if the indexes have run out. */
  arnext(key: Key): Result<M, Wide<M> | null>;
  /** Gives `null` if the range holds no number. */
  arop(key: Key, ...args: [...Range, operation: Token<'SUM' | 'MIN' | 'MAX'>]): Result<M, M['bulk'] | null>;
  arop(key: Key, ...args: [...Range, operation: Token<'AND' | 'OR' | 'XOR'>]): Result<M, Wide<M> | null>;
  /** Counts the places that are in use, or that hold this value. */
  arop(
    key: Key,
    ...args: [...Range, ...(Flag<'USED'> | [operation: Token<'MATCH'>, value: Value])]
  ): Result<M, number>;
  /** As `arinsert`, but it starts over at index 0 after `size` places. */
  arring(key: Key, size: Integer, ...values: List<Value>): Result<M, number>;
  /** The places in the range that hold a value. */
  arscan(
    key: Key,
    ...args: [...Range, ...Options<[option: Token<'LIMIT'>, limit: Integer]>]
  ): Result<M, Indexed<M>>;
  /** Moves the cursor of `arinsert`. Gives 0 if the key is missing. */
  arseek(key: Key, index: Integer): Result<M, number>;
  /** Writes from `index` on, and gives how many of the places were empty. */
  arset(key: Key, index: Integer, ...values: List<Value>): Result<M, number>;
}
