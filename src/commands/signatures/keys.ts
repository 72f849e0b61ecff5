import type {
  ExpiryCondition,
  Flag,
  Integer,
  Key,
  List,
  Mode,
  Options,
  Result,
  Token,
  Value,
} from './vocabulary';

type ExpiryOptions = [] | ExpiryCondition | Options<Flag<'XX'>, Flag<'GT' | 'LT'>>;
type Login =
  [option: Token<'AUTH'>, password: Value] | [option: Token<'AUTH2'>, username: Value, password: Value];
type MigrateOptions = Options<Flag<'COPY'>, Flag<'REPLACE'>, Login>;
type RestoreOptions = Options<
  Flag<'REPLACE'>,
  Flag<'ABSTTL'>,
  [option: Token<'IDLETIME' | 'FREQ'>, value: Integer]
>;

export interface KeyCommands<M extends Mode> {
  /** Both keys must be in one slot. Gives 1 if it copied. */
  copy(
    source: Key,
    destination: Key,
    ...options: Options<[option: Token<'DB'>, database: Integer], Flag<'REPLACE'>>
  ): Result<M, number>;
  /** Deletes keys in any slots, and gives how many existed. */
  del(...keys: List<Key>): Result<M, number>;
  /** The value in the server's binary format, for `restore`. Read it through `with({ buffers: true })`. */
  dump(key: Key): Result<M, M['bulk'] | null>;
  /** How many of these keys, in any slots, exist. One named twice counts twice. */
  exists(...keys: List<Key>): Result<M, number>;
  /** Gives 1 if it set the expiry, 0 if the key is missing or the condition failed. */
  expire(key: Key, seconds: Integer, ...condition: ExpiryOptions): Result<M, number>;
  expireat(key: Key, unixSeconds: Integer, ...condition: ExpiryOptions): Result<M, number>;
  /** When the key expires, in Unix seconds; -1 if it never does, -2 if it is missing. */
  expiretime(key: Key): Result<M, number>;
  /** Moves a key to another server. For several keys of one slot, pass `''` as `key` and list them after `KEYS`. */
  migrate(
    host: Value,
    port: Integer,
    key: Key,
    database: Integer,
    timeoutMs: Integer,
    ...options: [...MigrateOptions, ...Options<[option: Token<'KEYS'>, ...keys: List<Key>]>]
  ): Result<M, 'OK' | 'NOKEY'>;
  /** Moves the key to another database, where the server has several. */
  move(key: Key, database: Integer): Result<M, number>;
  /** How the server stores the value. */
  object(subcommand: Token<'ENCODING'>, key: Key): Result<M, M['bulk'] | null>;
  object(subcommand: Token<'FREQ' | 'IDLETIME' | 'REFCOUNT'>, key: Key): Result<M, number | null>;
  /** Removes the expiry, and gives 1 if there was one. */
  persist(key: Key): Result<M, number>;
  pexpire(key: Key, milliseconds: Integer, ...condition: ExpiryOptions): Result<M, number>;
  pexpireat(key: Key, unixMilliseconds: Integer, ...condition: ExpiryOptions): Result<M, number>;
  /** When the key expires, in Unix milliseconds; -1 if it never does, -2 if it is missing. */
  pexpiretime(key: Key): Result<M, number>;
  /** Milliseconds left; -1 if the key never expires, -2 if it is missing. */
  pttl(key: Key): Result<M, number>;
  /** Both keys must be in one slot. */
  rename(key: Key, newKey: Key): Result<M, 'OK'>;
  /** Both keys must be in one slot. Gives 0 if `newKey` exists. */
  renamenx(key: Key, newKey: Key): Result<M, number>;
  /** Creates a key from what `dump` gave. A `ttlMs` of 0 means no expiry. */
  restore(key: Key, ttlMs: Integer, dumped: Value, ...options: RestoreOptions): Result<M, 'OK'>;
  /** With `STORE`, gives the length of the stored list. */
  sort(
    key: Key,
    ...options: [...Value[], Token<'STORE'>, Key] | [Token<'STORE'>, Key, ...Value[]]
  ): Result<M, number>;
  /** An item is `null` where a `GET` pattern names a missing key. */
  sort(key: Key, ...options: Value[]): Result<M, (M['bulk'] | null)[]>;
  /** `sort` without `STORE`, which a replica may serve. */
  sort_ro(key: Key, ...options: Value[]): Result<M, (M['bulk'] | null)[]>;
  /** Marks keys in any slots as just used, and gives how many exist. */
  touch(...keys: List<Key>): Result<M, number>;
  /** Seconds left; -1 if the key never expires, -2 if it is missing. */
  ttl(key: Key): Result<M, number>;
  /** `'string'`, `'list'`, `'hash'` and so on; `'none'` if the key is missing. */
  type(key: Key): Result<M, string>;
  /** As `del`, but the server frees the memory in the background. */
  unlink(...keys: List<Key>): Result<M, number>;
}
