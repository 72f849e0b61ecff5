import type {
  Count,
  Flag,
  IfGiven,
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

type Entry<Bulk> = [id: Bulk, fieldsAndValues: Bulk[]];
type ByStream<Bulk, Item> = [key: Bulk, entries: Item[]][] | null;
type Redelivered<Bulk> = [id: Bulk, fieldsAndValues: Bulk[] | null, idleMs?: number, deliveries?: number];
type Claimed<Bulk, Args extends unknown[]> = IfGiven<Args, 'JUSTID', Bulk[], (Entry<Bulk> | null)[]>;
type PendingEntry<Bulk> = [id: Bulk, consumer: Bulk, idleMs: number, deliveries: number];
type PendingSummary<Bulk> = [
  count: number,
  firstId: Bulk | null,
  lastId: Bulk | null,
  consumers: [name: Bulk, count: Bulk][] | null,
];

type TrimBy = Token<'MAXLEN' | 'MINID'>;
type Trim =
  | [by: TrimBy, threshold: Value]
  | [by: TrimBy, precision: '=' | '~', threshold: Value]
  | [by: TrimBy, precision: '~', threshold: Value, option: Token<'LIMIT'>, limit: Integer];
type References = Flag<'KEEPREF' | 'DELREF' | 'ACKED'>;
type Producer =
  [option: Token<'IDMPAUTO'>, producer: Value] | [option: Token<'IDMP'>, producer: Value, messageId: Value];
type AddOptions = Options<Trim, References, Producer>;
type IfExists = Flag<'NOMKSTREAM'>;

type Block = [option: Token<'BLOCK'>, milliseconds: Integer];
type Claim = [option: Token<'CLAIM'>, minIdleMs: Integer];
type Group = [option: Token<'GROUP'>, group: Value, consumer: Value];
type Streams<Id> = [
  option: Token<'STREAMS'>,
  ...([key: Key, id: Id] | [keys: readonly Key[], ids: readonly Id[]]),
];
type AnyStreams = Streams<Value> | [option: Token<'STREAMS'>, Key, Key, Value, Value, ...Value[]];

type CountedIds = [option: Token<'IDS'>, numids: Integer];
type EntriesRead = [option: Token<'ENTRIESREAD'>, count: Integer];
type ClaimOption = Token<'IDLE' | 'TIME' | 'RETRYCOUNT' | 'FORCE' | 'JUSTID' | 'LASTID'> | Value;

/** The keys of one call must be in one slot. In an entry, each field is followed by its value. */
export interface StreamCommands<M extends Mode> {
  /** Gives how many of the entries were pending. */
  xack(key: Key, group: Value, ...ids: List<Value>): Result<M, number>;
  /** For each entry: 1 if it was deleted, 2 if only acknowledged, -1 if missing. Redis 8.2 and later. */
  xackdel(
    key: Key,
    group: Value,
    ...args: [...Options<References>, ...CountedIds, ...ids: List<Value>]
  ): Result<M, number[]>;
  /** Gives the new entry's ID, which the server chooses if `id` is `'*'`. */
  xadd<T extends Pairs<T>>(key: Key, ...args: [...AddOptions, id: Value, fields: T]): Result<M, M['bulk']>;
  /** With `NOMKSTREAM`, gives `null` if the stream is missing. */
  xadd<T extends Pairs<T>>(
    key: Key,
    ...args: [...([...IfExists, ...AddOptions] | [...AddOptions, ...IfExists]), id: Value, fields: T]
  ): Result<M, M['bulk'] | null>;
  xadd(
    key: Key,
    ...args: [...AddOptions, ...IfExists, id: Value, ...fieldsAndValues: Value[]]
  ): Result<M, M['bulk'] | null>;
  xadd(key: Key, id: Value, field: Value, value: Value, ...more: Value[]): Result<M, M['bulk']>;
  xadd<Args extends Value[]>(key: Key, ...args: Uncounted<Args>): Result<M, M['bulk']>;
  /** Takes over idle entries. Redis 6.2 gives `null` for a deleted one; later servers list their IDs. */
  xautoclaim<Args extends Options<Count, Flag<'JUSTID'>>>(
    key: Key,
    group: Value,
    consumer: Value,
    minIdleMs: Integer,
    start: Value,
    ...options: Args
  ): Result<M, [next: M['bulk'], claimed: Claimed<M['bulk'], Args>, deletedIds?: M['bulk'][]]>;
  /** Sets for how long, and how many, message IDs are kept for `IDMP`. Redis 8.6 and later. */
  xcfgset(
    key: Key,
    ...options: Options<
      [option: Token<'IDMP-DURATION'>, seconds: Integer],
      [option: Token<'IDMP-MAXSIZE'>, count: Integer]
    >
  ): Result<M, 'OK'>;
  /** Takes over these entries if they have been idle. Redis 6.2 gives `null` for a deleted one. */
  xclaim<Args extends ClaimOption[]>(
    key: Key,
    group: Value,
    consumer: Value,
    minIdleMs: Integer,
    ids: Value | readonly Value[],
    ...more: Args
  ): Result<M, Claimed<M['bulk'], Args>>;
  xclaim<Args extends ClaimOption[]>(
    key: Key,
    group: Value,
    consumer: Value,
    minIdleMs: Integer,
    ...idsAndOptions: Uncounted<Args>
  ): Result<M, Claimed<M['bulk'], Args>>;
  /** Gives how many of the entries existed. */
  xdel(key: Key, ...ids: List<Value>): Result<M, number>;
  /** For each entry: 1 if it was deleted, 2 if a group still needs it, -1 if missing. Redis 8.2 and later. */
  xdelex(
    key: Key,
    ...args: [...Options<References>, ...CountedIds, ...ids: List<Value>]
  ): Result<M, number[]>;
  /** The group reads what follows `id`; `'$'` is the stream's present end. */
  xgroup(
    subcommand: Token<'CREATE'>,
    key: Key,
    group: Value,
    id: Value,
    ...options: Options<Flag<'MKSTREAM'>, EntriesRead>
  ): Result<M, 'OK'>;
  xgroup(
    subcommand: Token<'SETID'>,
    key: Key,
    group: Value,
    id: Value,
    ...options: Options<EntriesRead>
  ): Result<M, 'OK'>;
  /** `CREATECONSUMER` gives 1 if the consumer is new; `DELCONSUMER`, how many entries it had pending. */
  xgroup(
    subcommand: Token<'CREATECONSUMER' | 'DELCONSUMER'>,
    key: Key,
    group: Value,
    consumer: Value,
  ): Result<M, number>;
  xgroup(subcommand: Token<'DESTROY'>, key: Key, group: Value): Result<M, number>;
  xinfo(subcommand: Token<'CONSUMERS'>, key: Key, group: Value): Result<M, InfoReply<M>[]>;
  xinfo(subcommand: Token<'GROUPS'>, key: Key): Result<M, InfoReply<M>[]>;
  xinfo(
    subcommand: Token<'STREAM'>,
    key: Key,
    ...options: Options<[...Flag<'FULL'>, ...Options<Count>]>
  ): Result<M, InfoReply<M>>;
  xlen(key: Key): Result<M, number>;
  /** Hands pending entries back to the group, and gives how many. Redis 8.8 and later. */
  xnack(
    key: Key,
    group: Value,
    mode: Token<'SILENT' | 'FAIL' | 'FATAL'>,
    ...args: [
      ...CountedIds,
      ...(
        | [ids: readonly Value[], ...Options<[option: Token<'RETRYCOUNT'>, count: Integer], Flag<'FORCE'>>]
        | Value[]
      ),
    ]
  ): Result<M, number>;
  /** What has been delivered but not acknowledged: a summary or, with a range, the entries. */
  xpending(key: Key, group: Value): Result<M, PendingSummary<M['bulk']>>;
  xpending(
    key: Key,
    group: Value,
    ...range: [
      ...Options<[option: Token<'IDLE'>, minIdleMs: Integer]>,
      start: Value,
      end: Value,
      count: Integer,
      ...Options<[consumer: Value]>,
    ]
  ): Result<M, PendingEntry<M['bulk']>[]>;
  /** `'-'` and `'+'` are open ends. Keep `COUNT` above 0, for which the server answers `null`. */
  xrange(key: Key, start: Value, end: Value, ...count: Options<Count>): Result<M, Entry<M['bulk']>[]>;
  /** The entries that follow each ID, or `null` if there are none. `BLOCK 0` waits without limit. */
  xread(...args: [...Options<Count, Block>, ...AnyStreams]): Result<M, ByStream<M['bulk'], Entry<M['bulk']>>>;
  xread<Args extends Value[]>(...args: Uncounted<Args>): Result<M, ByStream<M['bulk'], Entry<M['bulk']>>>;
  /** With the ID `'>'`, the entries that no consumer of the group has had, or `null` if there are none. */
  xreadgroup(
    ...args: [...Group, ...Options<Count, Block, Flag<'NOACK'>>, ...Streams<'>'>]
  ): Result<M, ByStream<M['bulk'], Entry<M['bulk']>>>;
  /** A pending entry that was deleted has `null` for its fields. `CLAIM` (Redis 8.4) adds the two numbers. */
  xreadgroup(
    ...args: [...Group, ...Options<Count, Block, Flag<'NOACK'>, Claim>, ...AnyStreams]
  ): Result<M, ByStream<M['bulk'], Redelivered<M['bulk']>>>;
  xreadgroup<Args extends Value[]>(
    ...args: Uncounted<Args>
  ): Result<M, ByStream<M['bulk'], Redelivered<M['bulk']>>>;
  /** As `xrange`, newest first. */
  xrevrange(key: Key, end: Value, start: Value, ...count: Options<Count>): Result<M, Entry<M['bulk']>[]>;
  xsetid(
    key: Key,
    lastId: Value,
    ...options: Options<
      [option: Token<'ENTRIESADDED'>, count: Integer],
      [option: Token<'MAXDELETEDID'>, id: Value]
    >
  ): Result<M, 'OK'>;
  /** Gives how many entries it deleted. */
  xtrim(key: Key, ...args: [...Trim, ...Options<References>]): Result<M, number>;
}
