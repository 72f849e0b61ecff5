import type { List, Mode, Options, Result, Token, Value } from './vocabulary';

export interface ChannelCommands<M extends Mode> {
  /** Reaches subscribers on every node, but counts only those of the node that took the message. */
  publish(channel: Value, message: Value): Result<M, number>;
  /** The channels that have a subscriber anywhere in the cluster. */
  pubsub(
    subcommand: Token<'CHANNELS' | 'SHARDCHANNELS'>,
    ...pattern: Options<[pattern: Value]>
  ): Result<M, M['bulk'][]>;
  /** Each channel is followed by its number of subscribers in the whole cluster. */
  pubsub(
    subcommand: Token<'NUMSUB' | 'SHARDNUMSUB'>,
    ...channels: List<Value>
  ): Result<M, (M['bulk'] | number)[]>;
  /** Publishes within the shard that owns the channel's slot. Redis 7 and later. */
  spublish(channel: Value, message: Value): Result<M, number>;
}
