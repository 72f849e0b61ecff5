import type { CountIntersection } from './sets';
import type {
  Count,
  CountedKeys,
  Decimal,
  Flag,
  Integer,
  Key,
  KeysAndTimeout,
  Limit,
  List,
  Match,
  Mode,
  Options,
  Page,
  Result,
  Seconds,
  Token,
  Uncounted,
  Value,
} from './vocabulary';

type AddFlag = Token<'NX' | 'XX' | 'GT' | 'LT' | 'CH'>;
type AddFlags = [] | [AddFlag] | [AddFlag, AddFlag] | [AddFlag, AddFlag, AddFlag];
type Scored = [score: Decimal, member: Value];
type Increment = [...AddFlags, Token<'INCR'>, ...AddFlags, ...(Scored | [scoreAndMember: readonly Value[]])];
type Additions = [...AddFlags, ...([...Scored, ...more: Value[]] | [scoresAndMembers: readonly Value[]])];

type WithScores = Flag<'WITHSCORES'>;
type By = Flag<'BYSCORE' | 'BYLEX'>;
type Weights = [option: Token<'WEIGHTS'>, weights: readonly Decimal[]];
type Aggregate = [option: Token<'AGGREGATE'>, how: Token<'SUM' | 'MIN' | 'MAX' | 'COUNT'>];

/** Where keys or weights come one by one, the compiler cannot tell them from the options that follow. */
type Combine<Extra extends unknown[] = never> =
  | [numkeys: Integer, keys: readonly Key[], ...options: Options<Weights, Aggregate, Extra>]
  | [
      numkeys: Integer,
      keys: readonly Key[],
      ...options: Options<Aggregate, Extra>,
      Token<'WEIGHTS'>,
      ...Decimal[],
    ]
  | [numkeys: Integer, ...keysAndOptions: Value[]]
  | [numkeys: Integer, ...keys: Key[], ...Weights, ...options: Options<Aggregate, Extra>];

type PopFromFirst = CountedKeys<[from: Token<'MIN' | 'MAX'>, ...count: Options<Count>]>;
type Popped<M extends Mode> = [key: M['bulk'], members: [member: M['bulk'], score: M['bulk']][]] | null;
type PoppedOne<M extends Mode> = [key: M['bulk'], member: M['bulk'], score: M['bulk']] | null;
type RankAndScore<M extends Mode> = [rank: number, score: M['bulk']] | null;

/**
 * Scores come back as text; with `WITHSCORES`, each member is followed by its score. The keys of one call
 * must be in one slot. The `…store` commands give the size of what they stored.
 */
export interface SortedSetCommands<M extends Mode> {
  /** `zmpop` that waits for a member; 0 seconds is without limit. */
  bzmpop(seconds: Seconds, ...args: PopFromFirst): Result<M, Popped<M>>;
  /** Takes the highest member of the first set that has one, and waits if none has. */
  bzpopmax(...args: KeysAndTimeout): Result<M, PoppedOne<M>>;
  /** Takes the lowest member of the first set that has one, and waits if none has. */
  bzpopmin(...args: KeysAndTimeout): Result<M, PoppedOne<M>>;
  /** With `INCR`, gives the new score, or `null` if the condition failed. */
  zadd(key: Key, ...args: Increment): Result<M, M['bulk'] | null>;
  /** Each score comes before its member. Gives how many members are new or, with `CH`, new or changed. */
  zadd(key: Key, ...args: Additions): Result<M, number>;
  zadd<Args extends Value[]>(key: Key, ...args: Uncounted<Args>): Result<M, number>;
  /** The number of members. */
  zcard(key: Key): Result<M, number>;
  /** How many scores lie in the range. `'(1'` leaves out the bound; `'-inf'` and `'+inf'` are open ends. */
  zcount(key: Key, min: Decimal, max: Decimal): Result<M, number>;
  /** The members of the first set that are in none of the others. */
  zdiff(...args: CountedKeys<Options<WithScores>>): Result<M, M['bulk'][]>;
  zdiffstore(destination: Key, ...args: CountedKeys<[]>): Result<M, number>;
  /** Gives the new score. */
  zincrby(key: Key, increment: Decimal, member: Value): Result<M, M['bulk']>;
  zinter(...args: Combine<WithScores>): Result<M, M['bulk'][]>;
  /** The size of the intersection. */
  zintercard(...args: CountIntersection): Result<M, number>;
  zinterstore(destination: Key, ...args: Combine): Result<M, number>;
  /** How many members lie in a range of bytes, whose bounds are like `'[a'`, `'(a'`, `'-'` and `'+'`. */
  zlexcount(key: Key, min: Value, max: Value): Result<M, number>;
  /** Takes members from the first set that has any. */
  zmpop(...args: PopFromFirst): Result<M, Popped<M>>;
  zmscore(key: Key, ...members: List<Value>): Result<M, (M['bulk'] | null)[]>;
  /** Each member is followed by its score. */
  zpopmax(key: Key, ...count: Options<[count: Integer]>): Result<M, M['bulk'][]>;
  /** Each member is followed by its score. */
  zpopmin(key: Key, ...count: Options<[count: Integer]>): Result<M, M['bulk'][]>;
  zrandmember(key: Key): Result<M, M['bulk'] | null>;
  /** A negative count allows repeats. */
  zrandmember(key: Key, count: Integer, ...options: Options<WithScores>): Result<M, M['bulk'][]>;
  /** By rank, with both ends included, unless `BYSCORE` or `BYLEX` is given. */
  zrange(
    key: Key,
    start: Value,
    stop: Value,
    ...options: Options<By, Flag<'REV'>, Limit, WithScores>
  ): Result<M, M['bulk'][]>;
  zrangebylex(key: Key, min: Value, max: Value, ...limit: Options<Limit>): Result<M, M['bulk'][]>;
  zrangebyscore(
    key: Key,
    min: Decimal,
    max: Decimal,
    ...options: Options<WithScores, Limit>
  ): Result<M, M['bulk'][]>;
  zrangestore(
    destination: Key,
    source: Key,
    start: Value,
    stop: Value,
    ...options: Options<By, Flag<'REV'>, Limit>
  ): Result<M, number>;
  /** The member's place, from 0 for the lowest score. */
  zrank(key: Key, member: Value): Result<M, number | null>;
  zrank(key: Key, member: Value, option: Token<'WITHSCORE'>): Result<M, RankAndScore<M>>;
  /** Gives how many of the members existed. */
  zrem(key: Key, ...members: List<Value>): Result<M, number>;
  zremrangebylex(key: Key, min: Value, max: Value): Result<M, number>;
  zremrangebyrank(key: Key, start: Integer, stop: Integer): Result<M, number>;
  zremrangebyscore(key: Key, min: Decimal, max: Decimal): Result<M, number>;
  zrevrange(key: Key, start: Integer, stop: Integer, ...options: Options<WithScores>): Result<M, M['bulk'][]>;
  zrevrangebylex(key: Key, max: Value, min: Value, ...limit: Options<Limit>): Result<M, M['bulk'][]>;
  zrevrangebyscore(
    key: Key,
    max: Decimal,
    min: Decimal,
    ...options: Options<WithScores, Limit>
  ): Result<M, M['bulk'][]>;
  /** The member's place, from 0 for the highest score. */
  zrevrank(key: Key, member: Value): Result<M, number | null>;
  zrevrank(key: Key, member: Value, option: Token<'WITHSCORE'>): Result<M, RankAndScore<M>>;
  /** Each member is followed by its score, unless Valkey's `NOSCORES` is given. */
  zscan(key: Key, cursor: Value, ...options: Options<Match, Count, Flag<'NOSCORES'>>): Result<M, Page<M>>;
  zscore(key: Key, member: Value): Result<M, M['bulk'] | null>;
  zunion(...args: Combine<WithScores>): Result<M, M['bulk'][]>;
  zunionstore(destination: Key, ...args: Combine): Result<M, number>;
}
