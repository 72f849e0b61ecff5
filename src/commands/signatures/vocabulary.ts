import type { Argument } from '../../protocol/encode';

export type Key = Argument;
export type Value = Argument;

/**
 * What differs between the places where commands are called. A mode writes `result` in terms of
 * `this['value']`: a promise of it for the client, a longer tuple for a pipeline.
 */
export interface Mode {
  bulk: string | Buffer;
  counter: number | bigint;
  value: unknown;
  result: unknown;
}

/** What a command whose reply is `T` returns in this mode. */
export type Result<M extends Mode, T> = (M & { value: T })['result'];

export type Integer = number | bigint | `${number}`;

/** A blocking command's timeout. It may have a fraction; 0 is without limit. */
export type Seconds = number | bigint | `${number}`;

/** Any string will do, because that is how the server returns these, and how it spells `'(1'` and `'-inf'`. */
export type Decimal = number | bigint | string;

/** A keyword, in upper or lower case. */
export type Token<Word extends string> = Word | Lowercase<Word>;

/** Items one by one, or in one array. */
export type List<Item> = Item[] | [items: readonly Item[]];

/** The constraint on `T` for names and values: an object (an interface too), a Map or a flat array. */
export type Pairs<T> = ReadonlyMap<Value, Value> | readonly Value[] | (object & { [Name in keyof T]: Value });

/** Admits arguments spread from an array, whose number the compiler cannot check, and no others. */
export type Uncounted<Args extends Value[]> = Args & (number extends Args['length'] ? unknown : never);

/** Each of up to four options at most once, in any order. */
export type Options<
  A extends unknown[],
  B extends unknown[] = never,
  C extends unknown[] = never,
  D extends unknown[] = never,
> = [] | Leading<A, B, C, D> | Leading<B, A, C, D> | Leading<C, A, B, D> | Leading<D, A, B, C>;

type Leading<First extends unknown[], A extends unknown[], B extends unknown[], C extends unknown[]> = [
  First,
] extends [never]
  ? never
  : [...First, ...Options<A, B, C>];

export type Flag<Word extends string> = [option: Token<Word>];
export type Count = [option: Token<'COUNT'>, count: Integer];
export type Match = [option: Token<'MATCH'>, pattern: Value];
export type Limit = [option: Token<'LIMIT'>, offset: Integer, count: Integer];
export type Expiry = [unit: Token<'EX' | 'PX' | 'EXAT' | 'PXAT'>, time: Integer];
export type ExpiryCondition = Flag<'NX' | 'XX' | 'GT' | 'LT'>;

/** The number of keys, the keys, and what follows them. */
export type CountedKeys<Rest extends unknown[]> =
  [numkeys: Integer, keys: readonly Key[], ...rest: Rest] | [numkeys: Integer, ...keys: Key[], ...rest: Rest];

export type KeysAndTimeout = [keys: readonly Key[], seconds: Seconds] | [...keys: Key[], seconds: Seconds];

/** One step of a scan. It is over when the cursor is `'0'`. */
export type Page<M extends Mode> = [cursor: M['bulk'], items: M['bulk'][]];

/** Items and lists of them, to any depth. */
export type Nested<Item> = Item | Nested<Item>[];

/** Names, each followed by its value. Which names there are depends on the server's version. */
export type InfoReply<M extends Mode> = Nested<string | M['bulk'] | number | null>[];

/** An integer of 64 bits. With `bigints` it is a `bigint` where a number would round it. */
export type Wide<M extends Mode> = number | M['counter'];

/** A reply in the server's shape, whatever the command. */
export type AnyReply<M extends Mode> = Nested<string | M['bulk'] | Wide<M> | null>;

/** `Yes` if the keyword is among the arguments, `No` if it is not, and either if the compiler cannot tell. */
export type IfGiven<Args extends unknown[], Word extends string, Yes, No> = true extends {
  [I in keyof Args]: [Args[I]] extends [Token<Word>] ? true : false;
}[number]
  ? Yes
  : No | ({ [I in keyof Args]: Extract<Args[I], Token<Word>> }[number] extends never ? never : Yes);
