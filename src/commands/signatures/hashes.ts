import type {
  Count,
  Decimal,
  Expiry,
  ExpiryCondition,
  Flag,
  Integer,
  Key,
  List,
  Match,
  Mode,
  Options,
  Page,
  Pairs,
  Result,
  Token,
  Uncounted,
  Value,
} from './vocabulary';

type FieldCount = [option: Token<'FIELDS'>, numfields: Integer];
type Fields = [...FieldCount, ...fields: List<Value>];
type ConditionAndFields = [...Options<ExpiryCondition>, ...Fields];
type SetOptions = Options<Flag<'NX' | 'XX'>, Flag<'FNX' | 'FXX'>, Expiry | Flag<'KEEPTTL'>>;

/** The commands for the expiry of single fields need Redis 7.4 (`hgetex`, `hsetex`, `hgetdel`: 8) or Valkey 9. */
export interface HashCommands<M extends Mode> {
  /** Gives how many of the fields existed. */
  hdel(key: Key, ...fields: List<Value>): Result<M, number>;
  hexists(key: Key, field: Value): Result<M, number>;
  /** For each field: 1 if its expiry was set, 0 if the condition failed, 2 if it was deleted, -2 if missing. */
  hexpire(key: Key, seconds: Integer, ...fields: ConditionAndFields): Result<M, number[]>;
  hexpireat(key: Key, unixSeconds: Integer, ...fields: ConditionAndFields): Result<M, number[]>;
  /** When each field expires, in Unix seconds; -1 if it never does, -2 if it is missing. */
  hexpiretime(key: Key, ...fields: Fields): Result<M, number[]>;
  hget(key: Key, field: Value): Result<M, M['bulk'] | null>;
  /** An empty object if the key is missing. */
  hgetall(key: Key): Result<M, Record<string, M['bulk']>>;
  hgetdel(key: Key, ...fields: Fields): Result<M, (M['bulk'] | null)[]>;
  /** Reads fields, and sets or removes their expiry. */
  hgetex(
    key: Key,
    ...fields: [...Options<Expiry | Flag<'PERSIST'>>, ...Fields]
  ): Result<M, (M['bulk'] | null)[]>;
  hincrby(key: Key, field: Value, increment: Integer): Result<M, M['counter']>;
  hincrbyfloat(key: Key, field: Value, increment: Decimal): Result<M, M['bulk']>;
  hkeys(key: Key): Result<M, M['bulk'][]>;
  hlen(key: Key): Result<M, number>;
  hmget(key: Key, ...fields: List<Value>): Result<M, (M['bulk'] | null)[]>;
  /** An old form of `hset`. */
  hmset<T extends Pairs<T>>(key: Key, entries: T): Result<M, 'OK'>;
  hmset(key: Key, field: Value, value: Value, ...more: Value[]): Result<M, 'OK'>;
  hmset<Args extends Value[]>(key: Key, ...fieldsAndValues: Uncounted<Args>): Result<M, 'OK'>;
  /** For each field: 1 if its expiry was removed, -1 if it had none, -2 if it is missing. */
  hpersist(key: Key, ...fields: Fields): Result<M, number[]>;
  hpexpire(key: Key, milliseconds: Integer, ...fields: ConditionAndFields): Result<M, number[]>;
  hpexpireat(key: Key, unixMilliseconds: Integer, ...fields: ConditionAndFields): Result<M, number[]>;
  hpexpiretime(key: Key, ...fields: Fields): Result<M, number[]>;
  hpttl(key: Key, ...fields: Fields): Result<M, number[]>;
  hrandfield(key: Key): Result<M, M['bulk'] | null>;
  /** A negative count allows repeats. With `WITHVALUES`, each field is followed by its value. */
  hrandfield(key: Key, count: Integer, ...options: Options<Flag<'WITHVALUES'>>): Result<M, M['bulk'][]>;
  /** Each field is followed by its value, unless `NOVALUES` is given. */
  hscan(key: Key, cursor: Value, ...options: Options<Match, Count, Flag<'NOVALUES'>>): Result<M, Page<M>>;
  /** Gives how many of the fields are new. */
  hset<T extends Pairs<T>>(key: Key, entries: T): Result<M, number>;
  hset(key: Key, field: Value, value: Value, ...more: Value[]): Result<M, number>;
  hset<Args extends Value[]>(key: Key, ...fieldsAndValues: Uncounted<Args>): Result<M, number>;
  /** Sets fields with their expiry. Gives 0 if the condition failed. */
  hsetex<T extends Pairs<T>>(
    key: Key,
    ...args: [...SetOptions, ...FieldCount, entries: T]
  ): Result<M, number>;
  hsetex(key: Key, ...args: [...SetOptions, ...FieldCount, ...fieldsAndValues: Value[]]): Result<M, number>;
  /** Gives 1 if it set the field, 0 if the field existed. */
  hsetnx(key: Key, field: Value, value: Value): Result<M, number>;
  hstrlen(key: Key, field: Value): Result<M, number>;
  /** Seconds left for each field; -1 if it never expires, -2 if it is missing. */
  httl(key: Key, ...fields: Fields): Result<M, number[]>;
  hvals(key: Key): Result<M, M['bulk'][]>;
}
