import type {
  Count,
  CountedKeys,
  Integer,
  Key,
  List,
  Match,
  Mode,
  Options,
  Page,
  Result,
  Token,
  Value,
} from './vocabulary';

export type CountIntersection = CountedKeys<Options<[option: Token<'LIMIT'>, limit: Integer]>>;

/** The keys of one call must be in one slot. The `…store` commands give the size of what they stored. */
export interface SetCommands<M extends Mode> {
  /** Gives how many of the members are new. */
  sadd(key: Key, ...members: List<Value>): Result<M, number>;
  /** The number of members. */
  scard(key: Key): Result<M, number>;
  /** The members of the first set that are in none of the others. */
  sdiff(...keys: List<Key>): Result<M, M['bulk'][]>;
  sdiffstore(destination: Key, ...keys: List<Key>): Result<M, number>;
  sinter(...keys: List<Key>): Result<M, M['bulk'][]>;
  /** The size of the intersection. */
  sintercard(...args: CountIntersection): Result<M, number>;
  sinterstore(destination: Key, ...keys: List<Key>): Result<M, number>;
  sismember(key: Key, member: Value): Result<M, number>;
  smembers(key: Key): Result<M, M['bulk'][]>;
  /** 1 or 0 for each member. */
  smismember(key: Key, ...members: List<Value>): Result<M, number[]>;
  /** Gives 0 if the source lacks the member. */
  smove(source: Key, destination: Key, member: Value): Result<M, number>;
  /** Removes members at random, and gives them. */
  spop(key: Key): Result<M, M['bulk'] | null>;
  spop(key: Key, count: Integer): Result<M, M['bulk'][]>;
  srandmember(key: Key): Result<M, M['bulk'] | null>;
  /** A negative count allows repeats. */
  srandmember(key: Key, count: Integer): Result<M, M['bulk'][]>;
  /** Gives how many of the members existed. */
  srem(key: Key, ...members: List<Value>): Result<M, number>;
  sscan(key: Key, cursor: Value, ...options: Options<Match, Count>): Result<M, Page<M>>;
  sunion(...keys: List<Key>): Result<M, M['bulk'][]>;
  sunionstore(destination: Key, ...keys: List<Key>): Result<M, number>;
}
