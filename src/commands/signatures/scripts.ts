import type {
  AnyReply,
  Flag,
  InfoReply,
  Integer,
  Key,
  List,
  Mode,
  Options,
  Result,
  Token,
  Value,
} from './vocabulary';

type KeysAndArguments =
  | [numkeys: Integer, keys: readonly Key[], ...args: List<Value>]
  | [numkeys: Integer, ...keys: Key[], args: readonly Value[]]
  | [numkeys: Integer, ...keysAndArgs: Value[]];

type When = Options<Flag<'ASYNC' | 'SYNC'>>;

/** The keys of one call must be in one slot. Functions and the `…_ro` forms need Redis 7 or Valkey. */
export interface ScriptCommands<M extends Mode> {
  /** Sends the whole script each time, which `defineScript` does not. */
  eval(lua: Value, ...args: KeysAndArguments): Result<M, AnyReply<M>>;
  /** `eval` for a script that only reads, so it can be resent after a lost reply. */
  eval_ro(lua: Value, ...args: KeysAndArguments): Result<M, AnyReply<M>>;
  evalsha(sha1: Value, ...args: KeysAndArguments): Result<M, AnyReply<M>>;
  evalsha_ro(sha1: Value, ...args: KeysAndArguments): Result<M, AnyReply<M>>;
  fcall(name: Value, ...args: KeysAndArguments): Result<M, AnyReply<M>>;
  /** `fcall` for a function with the `no-writes` flag. */
  fcall_ro(name: Value, ...args: KeysAndArguments): Result<M, AnyReply<M>>;
  /** Loads a library on every primary, and gives its name. */
  function(
    subcommand: Token<'LOAD'>,
    ...args: [...Options<Flag<'REPLACE'>>, code: Value]
  ): Result<M, M['bulk']>;
  function(subcommand: Token<'DELETE'>, library: Value): Result<M, 'OK'>;
  /** One node's libraries, for `RESTORE`. Read them through `with({ buffers: true })`. */
  function(subcommand: Token<'DUMP'>): Result<M, M['bulk']>;
  function(subcommand: Token<'FLUSH'>, ...when: When): Result<M, 'OK'>;
  function(subcommand: Token<'KILL'>): Result<M, 'OK'>;
  function(
    subcommand: Token<'LIST'>,
    ...options: Options<[option: Token<'LIBRARYNAME'>, pattern: Value], Flag<'WITHCODE'>>
  ): Result<M, InfoReply<M>[]>;
  function(
    subcommand: Token<'RESTORE'>,
    dumped: Value,
    ...policy: Options<Flag<'FLUSH' | 'APPEND' | 'REPLACE'>>
  ): Result<M, 'OK'>;
  /** Loads a script on every node, and gives its SHA-1. */
  script(subcommand: Token<'LOAD'>, lua: Value): Result<M, M['bulk']>;
  /** For each script, 1 if every primary has it. */
  script(subcommand: Token<'EXISTS'>, ...sha1s: List<Value>): Result<M, number[]>;
  script(subcommand: Token<'FLUSH'>, ...when: When): Result<M, 'OK'>;
  script(subcommand: Token<'KILL'>): Result<M, 'OK'>;
  /** The script's text. Valkey 8 and later. */
  script(subcommand: Token<'SHOW'>, sha1: Value): Result<M, M['bulk']>;
}
