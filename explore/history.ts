// All that a run records. Times are milliseconds of the wall clock, which the servers' monitors use too.
import type { Plan } from './plan';

/** Taken before a client's host can fake it. */
export const now: () => number = Date.now;

export interface Span {
  readonly from: number;
  until: number;
}

/** What a caller says of a call before making it. */
export interface Intent {
  readonly work: string;
  /** The key or channel that it writes its token to, or reads. */
  readonly key?: string;
  /** Every key that its answer waits for, if there is more than `key`. */
  readonly keys?: string[];
  readonly effect?: 'append' | 'push' | 'pop' | 'publish' | 'echo' | 'read';
  /** What it needs besides its keys' primaries. A `'whole slot'` is one that is not half migrated. */
  readonly needs?: ('whole slot' | 'lease' | 'every primary' | 'any primary')[];
  /** Promise 4 does not cover it. */
  readonly unordered?: boolean;
  /** The time for which it asks the server to wait, or keeps the server or the link at work. */
  readonly blockMs?: number;
  /** It asks for an error. */
  readonly fails?: boolean;
}

/** The options of the view that a call was made through. */
export interface Terms {
  readonly timeoutMs: number;
  readonly source?: 'cache' | 'replica' | undefined;
  readonly exactlyOnce?: boolean | undefined;
  readonly failFast?: boolean | undefined;
  /** When its signal fired, or its client was closed. */
  abortedAt?: number | undefined;
  closedAt?: number | undefined;
}

export interface Call extends Intent, Terms {
  readonly client: string;
  /** In the order of issue. */
  readonly number: number;
  readonly token: string;
  readonly start: number;
  end?: number;
  /** A log's last token, its new length, or a popped item. */
  reply?: unknown;
  /** Why the reply cannot be right, where the caller alone can tell. */
  wrong?: string;
  error?: { code: string; outcome: string; message: string };
}

export interface Usage {
  readonly heap: number;
  readonly external: number;
  readonly sockets: number;
  readonly timers: number;
}

/** What a client's process saw, other than calls. */
export type Sighting =
  | { type: 'subscribed' | 'gap'; channel: string }
  | { type: 'message'; channel: string; token: string }
  | { type: 'nodeDown' | 'refusal'; node: string; reason: string }
  | { type: 'dial' | 'closing' }
  | { type: 'stall'; from: number }
  | { type: 'usage'; usage: Usage }
  /** A breach of promise 8, which needs no history to tell. */
  | { type: 'nuisance'; check: string; detail: string };

export type ClientEvent = Sighting & { readonly client: string; readonly at: number };

/** A command with a token, as a server's monitor showed it. Copies for replicas and migrations are left out. */
export interface Execution {
  readonly token: string;
  readonly node: string;
  readonly at: number;
}

export type TroubleKind =
  // Inflicted on a node.
  | 'killed'
  | 'frozen'
  | 'isolated'
  | 'unreachable'
  | 'cut'
  | 'silenced'
  | 'failover'
  | 'paused'
  | 'full'
  | 'congested'
  // Observed of a node.
  | 'slow'
  | 'refusing'
  | 'replaced'
  // Of a tag's slot.
  | 'migrating'
  | 'handover'
  | 'disputed'
  // Of the explorer's own process, and so of every relay.
  | 'starved';

export interface Trouble extends Span {
  readonly kind: TroubleKind;
  /** For a migration, the nodes of both shards. */
  readonly nodes: string[];
  readonly tag?: string;
  /** The keys that a held migration has left on its source. */
  readonly stayed?: string[];
}

/** A time in which a node was the primary for a tag. */
export interface Tenure extends Span {
  readonly tag: string;
  readonly node: string;
}

export interface History {
  readonly plan: Plan;
  /** When the faults' clock started, and when the clients were told to close. */
  readonly start: number;
  readonly end: number;
  readonly calls: Call[];
  readonly events: ClientEvent[];
  readonly executions: Execution[];
  readonly troubles: Trouble[];
  readonly tenures: Tenure[];
  /** Each shard's nodes. */
  readonly shards: string[][];
  /** The tokens in each log and queue at the end. */
  readonly stored: Record<string, string[]>;
  /** The nodes of the other cluster, to which a reused address leads. */
  readonly strangers: string[];
}

export interface Breach {
  readonly promise: number;
  readonly check: string;
  readonly at: number;
  readonly detail: string;
}
