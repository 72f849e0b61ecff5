import type { Flag, Mode, Options, Result, Value } from './vocabulary';

export interface ServerCommands<M extends Mode> {
  /** The number of keys in the whole cluster. */
  dbsize(): Result<M, number>;
  echo(message: Value): Result<M, M['bulk']>;
  /** Deletes every key on every primary. */
  flushall(...options: Options<Flag<'ASYNC' | 'SYNC'>>): Result<M, 'OK'>;
  /** Deletes every key of the selected database on every primary. */
  flushdb(...options: Options<Flag<'ASYNC' | 'SYNC'>>): Result<M, 'OK'>;
  /** The whole cluster's keys that match a glob. Each primary does nothing else while it searches. */
  keys(pattern: Value): Result<M, M['bulk'][]>;
  /** Asks any one node. */
  ping(): Result<M, 'PONG'>;
  ping(message: Value): Result<M, M['bulk']>;
  randomkey(): Result<M, M['bulk'] | null>;
}
