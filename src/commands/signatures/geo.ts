import type {
  Decimal,
  Flag,
  IfGiven,
  Integer,
  Key,
  List,
  Mode,
  Options,
  Result,
  Token,
  Uncounted,
  Value,
} from './vocabulary';

type Unit = Token<'M' | 'KM' | 'FT' | 'MI'>;
type Point = [longitude: Decimal, latitude: Decimal];
type Radius = [radius: Decimal, unit: Unit];
type Origin = [option: Token<'FROMMEMBER'>, member: Value] | [option: Token<'FROMLONLAT'>, ...Point];
type Shape =
  | [option: Token<'BYRADIUS'>, ...Radius]
  | [option: Token<'BYBOX'>, width: Decimal, height: Decimal, unit: Unit];

type Selection = Token<'ASC' | 'DESC' | 'COUNT' | 'ANY'> | Integer;
type SearchOption = Selection | Token<'WITHCOORD' | 'WITHDIST' | 'WITHHASH'>;
type Store = [option: Token<'STORE' | 'STOREDIST'>, destination: Key];
type StoreOptions = [...Selection[], ...Store] | [...Store, ...Selection[]];

/** `BYPOLYGON` needs Valkey 9. */
type Search<Option> =
  | [...Origin, ...Shape, ...options: Option[]]
  | [option: Token<'BYPOLYGON'>, vertices: Integer, ...pointsAndOptions: (Decimal | Option)[]];

type Position<Bulk> = [longitude: Bulk, latitude: Bulk];

/** The server keeps this order, whatever that of the options. */
type Details<Bulk, Args extends unknown[]> = [
  ...IfGiven<Args, 'WITHDIST', [distance: Bulk], []>,
  ...IfGiven<Args, 'WITHHASH', [hash: number], []>,
  ...IfGiven<Args, 'WITHCOORD', [position: Position<Bulk>], []>,
];
type Place<Bulk, Extra extends unknown[]> = Extra extends [] ? Bulk : [member: Bulk, ...Extra];
type Places<M extends Mode, Args extends unknown[]> = Place<M['bulk'], Details<M['bulk'], Args>>[];

/**
 * Longitude comes before latitude. A search gives members or, with any `WITH…` option, a tuple for each;
 * one that stores gives their number, and its keys must be in one slot.
 */
export interface GeoCommands<M extends Mode> {
  /** Gives how many members are new or, with `CH`, new or moved. */
  geoadd(
    key: Key,
    ...args: [
      ...Options<Flag<'NX' | 'XX'>, Flag<'CH'>>,
      ...([...Point, member: Value, ...more: Value[]] | [pointsAndMembers: readonly Value[]]),
    ]
  ): Result<M, number>;
  geoadd<Args extends Value[]>(key: Key, ...args: Uncounted<Args>): Result<M, number>;
  /** In metres by default; `null` if either member is missing. */
  geodist(key: Key, from: Value, to: Value, ...unit: Options<[unit: Unit]>): Result<M, M['bulk'] | null>;
  geohash(key: Key, ...members: List<Value>): Result<M, (M['bulk'] | null)[]>;
  geopos(key: Key, ...members: List<Value>): Result<M, (Position<M['bulk']> | null)[]>;
  /** An old form of `geosearch` and `geosearchstore`. */
  georadius<Args extends SearchOption[]>(
    key: Key,
    ...args: [...Point, ...Radius, ...options: Args]
  ): Result<M, Places<M, Args>>;
  georadius(key: Key, ...args: [...Point, ...Radius, ...StoreOptions]): Result<M, number>;
  georadius_ro<Args extends SearchOption[]>(
    key: Key,
    ...args: [...Point, ...Radius, ...options: Args]
  ): Result<M, Places<M, Args>>;
  /** An old form of `geosearch` and `geosearchstore`. */
  georadiusbymember<Args extends SearchOption[]>(
    key: Key,
    member: Value,
    ...args: [...Radius, ...options: Args]
  ): Result<M, Places<M, Args>>;
  georadiusbymember(key: Key, member: Value, ...args: [...Radius, ...StoreOptions]): Result<M, number>;
  georadiusbymember_ro<Args extends SearchOption[]>(
    key: Key,
    member: Value,
    ...args: [...Radius, ...options: Args]
  ): Result<M, Places<M, Args>>;
  geosearch<Args extends Search<SearchOption>>(key: Key, ...args: Args): Result<M, Places<M, Args>>;
  geosearchstore(
    destination: Key,
    source: Key,
    ...args: Search<Selection | Token<'STOREDIST'>>
  ): Result<M, number>;
}
