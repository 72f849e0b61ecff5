/**
 * Where some of a command's keys are. Here and throughout this folder, an index counts from the argument
 * after the command's first word, so a subcommand is argument 0.
 */
export interface KeySpec {
  /** Where the keys begin; with `after`, where the search for that keyword begins (negative: backwards). */
  readonly at: number;
  readonly after?: string;
  /** The last key: counted from the first or, if negative, from the end. By default there is one key. */
  readonly last?: number;
  readonly step?: number;
  /** Only one in this many of the remaining arguments is a key. */
  readonly share?: number;
  /** The offsets, from the beginning, of the number of keys and of the first key. */
  readonly counted?: readonly [count: number, first: number];
  /** It decides the slot but names no key, like a shard channel. */
  readonly notKey?: true;
}

/** Where a command takes a list, for which a caller may pass one array. */
export interface ListSpec {
  /** An index (with `after`, an offset from the argument behind that keyword), or what the list follows. */
  readonly at: number | 'keys' | 'options';
  readonly after?: string;
  /** How many arguments follow the list, where that is fixed. */
  readonly tail?: number;
  /** It holds names and values, so an object or a Map will do too. */
  readonly pairs?: true;
}

/** What a server says about one command or subcommand. */
export interface Row {
  readonly readOnly?: true;
  readonly admin?: true;
  readonly blocking?: true;
  readonly module?: true;
  /** It is a read that takes constant or logarithmic time. */
  readonly fast?: true;
  readonly keys?: readonly KeySpec[];
  readonly lists?: readonly ListSpec[];
  /** The `request_policy` and `response_policy` tips of a command without keys. */
  readonly request?: string;
  readonly response?: string;
  readonly subcommands?: Rows;
}

/** By upper-case name. */
export type Rows = Readonly<Record<string, Row>>;
