import type { Count, Flag, Integer, Match, Mode, Options, Page, Result, Token, Value } from './vocabulary';

export interface ServerCommands<M extends Mode> {
  /** One step of a scan of the whole cluster, in Valkey 9.1 and later. `scanKeys` works on any server. */
  clusterscan(
    cursor: Value,
    ...options: Options<
      Match,
      Count,
      [option: Token<'TYPE'>, type: Value],
      [option: Token<'SLOT'>, slot: Integer]
    >
  ): Result<M, Page<M>>;
  /** The number of keys in the whole cluster. */
  dbsize(): Result<M, number>;
  echo(message: Value): Result<M, M['bulk']>;
  /** Deletes every key on every primary. */
  flushall(...options: Options<Flag<'ASYNC' | 'SYNC'>>): Result<M, 'OK'>;
  /** Deletes every key of the selected database on every primary. */
  flushdb(...options: Options<Flag<'ASYNC' | 'SYNC'>>): Result<M, 'OK'>;
  /** The whole cluster's keys that match a glob. Each primary does nothing else while it searches. */
  keys(pattern: Value): Result<M, M['bulk'][]>;
  lolwut(...options: Value[]): Result<M, M['bulk']>;
  /** Asks any one node. */
  ping(): Result<M, 'PONG'>;
  ping(message: Value): Result<M, M['bulk']>;
  randomkey(): Result<M, M['bulk'] | null>;
  /** The clock of any one node. */
  time(): Result<M, [unixSeconds: M['bulk'], microseconds: M['bulk']]>;
  /** Only at the end of a `pipeline()`: how many replicas have its writes, on the shard where fewest do. */
  wait(replicas: Integer, milliseconds: Integer): Result<M, number>;
  /** As `wait`, for writes that have reached the append-only file. Redis 7.2 and later. */
  waitaof(
    local: Integer,
    replicas: Integer,
    milliseconds: Integer,
  ): Result<M, [local: number, replicas: number]>;
}
