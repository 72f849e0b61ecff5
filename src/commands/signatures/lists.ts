import type {
  Count,
  CountedKeys,
  Integer,
  Key,
  KeysAndTimeout,
  List,
  Mode,
  Options,
  Result,
  Seconds,
  Token,
  Value,
} from './vocabulary';

type End = Token<'LEFT' | 'RIGHT'>;
type PopFromFirst = CountedKeys<[from: End, ...count: Options<Count>]>;
type Popped<M extends Mode> = [key: M['bulk'], items: M['bulk'][]] | null;
type Rank = [option: Token<'RANK'>, rank: Integer];
type MaxLength = [option: Token<'MAXLEN'>, length: Integer];

/** The keys of one call must be in one slot. A blocking call gives `null` when its time is up. */
export interface ListCommands<M extends Mode> {
  /** `lmove` that waits for an item; 0 seconds is without limit. */
  blmove(source: Key, destination: Key, from: End, to: End, seconds: Seconds): Result<M, M['bulk'] | null>;
  /** `lmpop` that waits for an item; 0 seconds is without limit. */
  blmpop(seconds: Seconds, ...args: PopFromFirst): Result<M, Popped<M>>;
  /** Takes the head of the first list that has one, and waits if none has. */
  blpop(...args: KeysAndTimeout): Result<M, [key: M['bulk'], item: M['bulk']] | null>;
  /** Takes the tail of the first list that has one, and waits if none has. */
  brpop(...args: KeysAndTimeout): Result<M, [key: M['bulk'], item: M['bulk']] | null>;
  brpoplpush(source: Key, destination: Key, seconds: Seconds): Result<M, M['bulk'] | null>;
  lindex(key: Key, index: Integer): Result<M, M['bulk'] | null>;
  /** Gives the new length; -1 if the pivot is missing, 0 if the key is. */
  linsert(key: Key, side: Token<'BEFORE' | 'AFTER'>, pivot: Value, item: Value): Result<M, number>;
  llen(key: Key): Result<M, number>;
  /** Moves one item between lists, and gives it. */
  lmove(source: Key, destination: Key, from: End, to: End): Result<M, M['bulk'] | null>;
  /** Takes items from the first list that has any. */
  lmpop(...args: PopFromFirst): Result<M, Popped<M>>;
  lpop(key: Key): Result<M, M['bulk'] | null>;
  lpop(key: Key, count: Integer): Result<M, M['bulk'][] | null>;
  /** The index of an item; with `COUNT`, the indexes of that many matches. */
  lpos(key: Key, item: Value, ...options: Options<Rank, MaxLength>): Result<M, number | null>;
  lpos(key: Key, item: Value, ...options: Options<Count, Rank, MaxLength>): Result<M, number[]>;
  /** Gives the new length. */
  lpush(key: Key, ...items: List<Value>): Result<M, number>;
  /** `lpush`, only if the list exists. */
  lpushx(key: Key, ...items: List<Value>): Result<M, number>;
  /** Both ends are included; negative indexes count from the tail. */
  lrange(key: Key, start: Integer, stop: Integer): Result<M, M['bulk'][]>;
  /** Removes `count` matches from the head, from the tail if negative, or all if 0. Gives how many. */
  lrem(key: Key, count: Integer, item: Value): Result<M, number>;
  lset(key: Key, index: Integer, item: Value): Result<M, 'OK'>;
  /** Keeps only this range. */
  ltrim(key: Key, start: Integer, stop: Integer): Result<M, 'OK'>;
  rpop(key: Key): Result<M, M['bulk'] | null>;
  rpop(key: Key, count: Integer): Result<M, M['bulk'][] | null>;
  rpoplpush(source: Key, destination: Key): Result<M, M['bulk'] | null>;
  /** Gives the new length. */
  rpush(key: Key, ...items: List<Value>): Result<M, number>;
  /** `rpush`, only if the list exists. */
  rpushx(key: Key, ...items: List<Value>): Result<M, number>;
}
