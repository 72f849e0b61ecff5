import type { Row } from './row';

/** How the nodes' replies become the cluster's. */
export type Merge =
  | 'sum'
  | 'concat'
  | 'union'
  /** All must succeed, and any one reply stands for them. */
  | 'same'
  /** Lists of 0 and 1, joined item by item with AND. */
  | 'every'
  | 'min'
  /** One of the replies that are not nil. */
  | 'random'
  /** Lists of names and counts, summed by name. */
  | 'sumPairs'
  | 'anySuccess';

/** Where a command without keys goes when one arbitrary node cannot answer for the cluster. */
export type FanOut =
  | { readonly to: 'primaries' | 'all'; readonly merge: Merge }
  | { readonly to: 'one'; readonly advice: string };

const TARGETS: Readonly<Record<string, 'primaries' | 'all'>> = { all_shards: 'primaries', all_nodes: 'all' };

const MERGES: Readonly<Record<string, Merge>> = {
  agg_logical_and: 'every',
  agg_min: 'min',
  agg_sum: 'sum',
  all_succeeded: 'same',
  one_succeeded: 'anySuccess',
};

const PICK_A_NODE = 'pick a node from nodes() and use its call()';
const ONE_NODE = `concerns a single node, not the cluster: ${PICK_A_NODE}`;
const WAIT = "counts only its own connection's writes: put it at the end of the pipeline() that makes them";

/** Where the servers' tips are missing or do not suit a client: a fan-out, advice, or `null` for any node. */
const CORRECTIONS: Readonly<Record<string, FanOut | string | null>> = {
  'CLIENT GETNAME': ONE_NODE,
  'CLIENT GETREDIR': ONE_NODE,
  'CLIENT ID': ONE_NODE,
  'CLIENT INFO': ONE_NODE,
  'CLIENT TRACKINGINFO': ONE_NODE,
  'CLUSTER COUNTKEYSINSLOT': ONE_NODE,
  'CLUSTER GETKEYSINSLOT': ONE_NODE,
  'CLUSTER LINKS': ONE_NODE,
  'CLUSTER MYID': ONE_NODE,
  'CLUSTER MYSHARDID': ONE_NODE,
  'CLUSTER REPLICAS': null,
  'CLUSTER SLAVES': null,
  KEYS: { to: 'primaries', merge: 'concat' },
  LASTSAVE: ONE_NODE,
  PING: null,
  'PUBSUB CHANNELS': { to: 'all', merge: 'union' },
  'PUBSUB NUMPAT': `counts one node's distinct patterns, which cannot be added up: ${PICK_A_NODE}`,
  'PUBSUB NUMSUB': { to: 'all', merge: 'sumPairs' },
  'PUBSUB SHARDCHANNELS': { to: 'all', merge: 'union' },
  'PUBSUB SHARDNUMSUB': { to: 'all', merge: 'sumPairs' },
  RANDOMKEY: { to: 'primaries', merge: 'random' },
  ROLE: ONE_NODE,
  SCAN: `walks a single node: use scanKeys() for the whole cluster, or ${PICK_A_NODE}`,
  SWAPDB: ONE_NODE,
  TRIMSLOTS: ONE_NODE,
  WAIT,
  WAITAOF: WAIT,
};

export function fanOutOf(name: string, row: Row): FanOut | undefined {
  if (row.keys) return undefined;
  const known = name in CORRECTIONS ? CORRECTIONS[name] : fromTips(row);
  return typeof known === 'string' ? { to: 'one', advice: `${name} ${known}` } : (known ?? undefined);
}

/** For a subcommand that is not known, of a command that has some which not every node can answer. */
export function unknownSubcommand(name: string): FanOut {
  return { to: 'one', advice: `${name} has no such known subcommand: check the spelling, or ${PICK_A_NODE}` };
}

function fromTips({ request, response, admin }: Row): FanOut | string | undefined {
  if (request === undefined) return admin && ONE_NODE;
  const to = TARGETS[request];
  const merge = response && MERGES[response];
  return to && merge ? { to, merge } : ONE_NODE;
}
