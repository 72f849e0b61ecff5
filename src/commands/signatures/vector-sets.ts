import type {
  Decimal,
  Flag,
  IfGiven,
  InfoReply,
  Integer,
  Key,
  Mode,
  Options,
  Result,
  Token,
  Value,
} from './vocabulary';

/** 32-bit little-endian floats in one buffer, or the number of values and then the values, singly or in one array. */
type Vector =
  | [format: Token<'FP32'>, floats: Uint8Array]
  | [format: Token<'VALUES'>, dimensions: Integer]
  | [format: Token<'VALUES'>, dimensions: Integer, values: readonly Decimal[]];
type Query = Vector | [format: Token<'ELE'>, element: Value];
type SimilarityOption = Token<'WITHSCORES' | 'WITHATTRIBS' | 'COUNT' | 'EPSILON' | 'EF' | 'FILTER'> | Value;
type RawVector<Bulk> = [quantization: string, bytes: Bulk, norm: Bulk, range?: Bulk];

/** Vector sets, in Redis 8 and later. */
export interface VectorSetCommands<M extends Mode> {
  /** The element's name follows its vector. Gives 1 if it is new. */
  vadd(
    key: Key,
    ...args: [...Options<[option: Token<'REDUCE'>, dimensions: Integer]>, ...Vector, ...rest: Value[]]
  ): Result<M, number>;
  /** The number of elements. */
  vcard(key: Key): Result<M, number>;
  vdim(key: Key): Result<M, number>;
  /** The element's vector, as nearly as it was stored. */
  vemb(key: Key, element: Value): Result<M, M['bulk'][] | null>;
  vemb(key: Key, element: Value, option: Token<'RAW'>): Result<M, RawVector<M['bulk']> | null>;
  /** The element's attributes, as JSON. */
  vgetattr(key: Key, element: Value): Result<M, M['bulk'] | null>;
  vinfo(key: Key): Result<M, InfoReply<M> | null>;
  vismember(key: Key, element: Value): Result<M, number>;
  /** The element's neighbours in each layer of the graph. With `WITHSCORES`, each is followed by its score. */
  vlinks(key: Key, element: Value, ...options: Options<Flag<'WITHSCORES'>>): Result<M, M['bulk'][][] | null>;
  vrandmember(key: Key): Result<M, M['bulk'] | null>;
  /** A negative count allows repeats. */
  vrandmember(key: Key, count: Integer): Result<M, M['bulk'][]>;
  /** Elements by name, within bounds like `'[a'`, `'(a'`, `'-'` and `'+'`. Redis 8.4 and later. */
  vrange(key: Key, start: Value, end: Value, ...count: Options<[count: Integer]>): Result<M, M['bulk'][]>;
  /** Gives 1 if the element existed. */
  vrem(key: Key, element: Value): Result<M, number>;
  /** An empty string removes the attributes. Gives 0 if the element is missing. */
  vsetattr(key: Key, element: Value, json: Value): Result<M, number>;
  /** The nearest elements, each followed by its score and its attributes if those are asked for. */
  vsim<Args extends [...Query, ...SimilarityOption[]]>(
    key: Key,
    ...args: Args
  ): Result<M, IfGiven<Args, 'WITHATTRIBS', (M['bulk'] | null)[], M['bulk'][]>>;
}
