import type {
  InfoReply,
  Integer,
  Key,
  List,
  Mode,
  Options,
  Pairs,
  Result,
  Token,
  Uncounted,
  Value,
} from './vocabulary';

type Log = Token<'SLOW' | 'LARGE-REQUEST' | 'LARGE-REPLY'>;
type Filter = [option: Token<'FILTERBY'>, by: Token<'MODULE' | 'ACLCAT' | 'PATTERN'>, value: Value];

type SlotNode<Bulk> = [host: Bulk | null, port: number, id: Bulk, namesAndValues?: Bulk[]];
type SlotRange<Bulk> = [first: number, last: number, primary: SlotNode<Bulk>, ...replicas: SlotNode<Bulk>[]];

/** Redis 6.2 ends it after the categories. */
type CommandInfo<M extends Mode> = [
  name: M['bulk'],
  arity: number,
  flags: string[],
  firstKey: number,
  lastKey: number,
  step: number,
  categories: string[],
  tips?: M['bulk'][],
  keySpecs?: InfoReply<M>[],
  subcommands?: InfoReply<M>[],
];

/**
 * Only the subcommands that have one answer for the whole cluster. For the others, such as `CONFIG GET`,
 * pick a node from `nodes()` and use its `call()`.
 */
export interface AdministrationCommands<M extends Mode> {
  /** Creates or changes a user on every node. */
  acl(subcommand: Token<'SETUSER'>, username: Value, ...rules: List<Value>): Result<M, 'OK'>;
  acl(subcommand: Token<'DELUSER'>, ...usernames: List<Value>): Result<M, number>;
  /** The categories, or the commands in one. */
  acl(subcommand: Token<'CAT'>, ...category: Options<[category: Value]>): Result<M, M['bulk'][]>;
  acl(subcommand: Token<'GENPASS'>, ...bits: Options<[bits: Integer]>): Result<M, M['bulk']>;
  acl(subcommand: Token<'SAVE'>): Result<M, 'OK'>;
  acl(subcommand: Token<'WHOAMI'>): Result<M, M['bulk']>;
  /** The cluster as any one node sees it. */
  cluster(subcommand: Token<'INFO' | 'NODES'>): Result<M, M['bulk']>;
  cluster(subcommand: Token<'KEYSLOT'>, key: Key): Result<M, number>;
  /** The lines of `CLUSTER NODES` for a primary's replicas. */
  cluster(subcommand: Token<'REPLICAS' | 'SLAVES'>, nodeId: Value): Result<M, M['bulk'][]>;
  cluster(subcommand: Token<'SHARDS'>): Result<M, InfoReply<M>[]>;
  cluster(subcommand: Token<'SLOTS'>): Result<M, SlotRange<M['bulk']>[]>;
  command(): Result<M, CommandInfo<M>[]>;
  command(subcommand: Token<'COUNT'>): Result<M, number>;
  command(subcommand: Token<'DOCS'>, ...names: List<Value>): Result<M, InfoReply<M>>;
  command(subcommand: Token<'GETKEYS'>, name: Value, ...args: List<Value>): Result<M, M['bulk'][]>;
  command(
    subcommand: Token<'GETKEYSANDFLAGS'>,
    name: Value,
    ...args: List<Value>
  ): Result<M, [key: M['bulk'], flags: string[]][]>;
  command(subcommand: Token<'INFO'>, ...names: List<Value>): Result<M, (CommandInfo<M> | null)[]>;
  command(subcommand: Token<'LIST'>, ...filter: Options<Filter>): Result<M, M['bulk'][]>;
  /** The number of entries on all nodes. Valkey 8.1 and later. */
  commandlog(subcommand: Token<'LEN'>, log: Log): Result<M, number>;
  commandlog(subcommand: Token<'RESET'>, log: Log): Result<M, 'OK'>;
  /** Changes settings on every node. Redis 6.2 takes one at a time. */
  config<T extends Pairs<T>>(subcommand: Token<'SET'>, settings: T): Result<M, 'OK'>;
  config(subcommand: Token<'SET'>, name: Value, value: Value, ...more: Value[]): Result<M, 'OK'>;
  config<Args extends Value[]>(subcommand: Token<'SET'>, ...namesAndValues: Uncounted<Args>): Result<M, 'OK'>;
  config(subcommand: Token<'RESETSTAT' | 'REWRITE'>): Result<M, 'OK'>;
  /** Gives how many series it reset on all nodes. */
  latency(subcommand: Token<'RESET'>, ...events: List<Value>): Result<M, number>;
  /** The bytes that a key and its value take up. */
  memory(
    subcommand: Token<'USAGE'>,
    key: Key,
    ...options: Options<[option: Token<'SAMPLES'>, count: Integer]>
  ): Result<M, number | null>;
  memory(subcommand: Token<'PURGE'>): Result<M, 'OK'>;
  /** The number of entries on all nodes. */
  slowlog(subcommand: Token<'LEN'>): Result<M, number>;
  slowlog(subcommand: Token<'RESET'>): Result<M, 'OK'>;
}
