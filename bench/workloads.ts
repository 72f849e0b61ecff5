import { builtInNames, type ClientName, usualPeers, withoutCache, withoutKeyPrefix } from './clients';
import type { Setup } from './clients/client';
import { whole } from './table';
import { mget, mset, multi, pipeline, scanKeys } from './tasks/batches';
import { hgetall, readRange, xadd } from './tasks/collections';
import { small, strings } from './tasks/entries';
import { type Feed, feed } from './tasks/messages';
import type { Program } from './tasks/programs';
import { get, incr, script, set } from './tasks/strings';
import type { Task } from './tasks/task';
import { widthGroups } from './width';

/** The ratio to the best peer that slotwise must reach, and the one that it aims for. */
export interface Target {
  readonly must: number;
  readonly goal?: number;
  /** It holds only where the client is the limit. */
  readonly unlessServerBound?: boolean;
}

/** slotwise with a feature beside slotwise without, and how many times slower the feature may make it. */
export interface Price {
  readonly of: ClientName;
  readonly over: ClientName;
  readonly atMost: number;
}

export interface Workload {
  readonly title: string;
  /** How many callers run at once. Each awaits one operation before it starts the next. */
  readonly callers: number;
  /** A workload is a race, with a target or without, unless it finds a price. */
  readonly target?: Target;
  readonly price?: Price;
  /** Who races the peers, where that is not plain slotwise, which is then measured beside it. */
  readonly racer?: ClientName;
  /** Set where some peers have a cross-slot method of their own, to be measured beside their fastest way. */
  readonly hasBuiltIn?: boolean;
  /** The peers to race, where they are not the usual ones. */
  readonly peers?: ClientName[];
  /** Set where a call needs a connection to itself. Each caller of a peer then has a client of its own. */
  readonly holdsConnection?: boolean;
  readonly servers?: {
    readonly primaries?: number;
    readonly delayMs?: number;
    readonly resharding?: boolean;
  };
  readonly setup?: Omit<Setup, 'ca'> & { readonly tls?: boolean };
  task(): Task | Feed | Program;
}

// biome-ignore format: one workload on each line
const headline = {
  'get-256':  { title: 'get',                                 callers: 256, target: { must: 4,    goal: 5 },   task: () => get(small()) },
  'set-256':  { title: 'set',                                 callers: 256, target: { must: 4,    goal: 5 },   task: () => set(small()) },
  mget:       { title: 'mget of 100 keys',                    callers: 8,   target: { must: 4,    goal: 5 },   task: () => mget(small(), 100), hasBuiltIn: true },
  mset:       { title: 'mset of 100 keys',                    callers: 8,   target: { must: 4,    goal: 5 },   task: () => mset(small(), 100), hasBuiltIn: true },
  'get-16':   { title: 'get',                                 callers: 16,  target: { must: 2,    goal: 3 },   task: () => get(small()) },
  hgetall:    { title: 'hgetall of 20 fields',                callers: 64,  target: { must: 2,    goal: 3 },   task: () => hgetall(1000, 20, 20) },
  pipeline:   { title: 'pipeline of 1,000 mixed get and set', callers: 2,   target: { must: 2,    goal: 3 },   task: () => pipeline(small(), 1000) },
  'get-1':    { title: 'get',                                 callers: 1,   target: { must: 1.15, goal: 1.3 }, task: () => get(small()) },
  'get-64k':  { title: 'get of 64 KiB',                       callers: 16,  target: { must: 1.15, goal: 1.5 }, task: () => get(strings(64, 65_536)) },
};

const twiceIfPossible: Target = { must: 2, unlessServerBound: true };

// biome-ignore format: one workload on each line
const commands = {
  multi:  { title: 'multi of 4 mixed get and set', callers: 64,  target: twiceIfPossible, task: () => multi(small(), 4) },
  script: { title: 'defineScript',                 callers: 256, target: twiceIfPossible, task: () => script(small()) },
  eval:   { title: 'raw eval',                     callers: 256, target: twiceIfPossible, task: () => script(small()), setup: { through: 'eval' } as const },
  xadd:   { title: 'xadd',                         callers: 256, target: twiceIfPossible, task: () => xadd(strings(1000, 100), 100) },
  zrange: { title: 'zrange of 1,000 members',      callers: 16,  target: twiceIfPossible, task: () => readRange('zrange', 100, 1000) },
  scan:   { title: 'scanKeys over 20,000 keys',    callers: 4,   target: twiceIfPossible, task: () => scanKeys(small(), 1000) },
};

function varied(base: Workload, how: string, setup: NonNullable<Workload['setup']>): Workload {
  return { ...base, title: `${base.title} ${how}`, target: { must: 2 }, setup };
}

/** At this depth GLIDE's own `mget` can run into its default timeout. */
const mget256 = { ...headline.mget, callers: 256, hasBuiltIn: false };

// biome-ignore format: one workload on each line
const settings = {
  'get-prefix':       varied(headline['get-256'], 'with keyPrefix', { keyPrefix: 'app:' }),
  'mget-prefix':      varied(headline.mget,       'with keyPrefix', { keyPrefix: 'app:' }),
  'mget-256-prefix':  varied(mget256,             'with keyPrefix', { keyPrefix: 'app:' }),
  'get-replica':      varied(headline['get-256'], 'from replicas',  { fromReplicas: true }),
  'mget-replica':     varied(headline.mget,       'from replicas',  { fromReplicas: true }),
  'mget-256-replica': varied(mget256,             'from replicas',  { fromReplicas: true }),
  'get-tls':          varied(headline['get-256'], 'over TLS',       { tls: true }),
  'mget-tls':         varied(headline.mget,       'over TLS',       { tls: true }),
  'mget-256-tls':     varied(mget256,             'over TLS',       { tls: true }),
};

// biome-ignore format: one workload on each line
const messages = {
  subscribe:  { title: 'subscribe',  callers: 1, target: { must: 1.5 }, setup: { channels: 'broadcast' }, task: () => feed('PUBLISH', 100) },
  ssubscribe: { title: 'ssubscribe', callers: 1, target: { must: 1.5 }, setup: { channels: 'sharded' },   task: () => feed('SPUBLISH', 100) },
} as const;

const roomy = { cacheBytes: 64 * 2 ** 20 };

// biome-ignore format: one workload on each line
const hits = {
  'hit-get':     { title: 'cached get',                  callers: 64, target: { must: 2 }, setup: roomy, task: () => ({ ...get(strings(1000, 100)), keysPerOperation: 0 }) },
  'hit-hgetall': { title: 'cached hgetall of 20 fields', callers: 64, target: { must: 2 }, setup: roomy, task: () => ({ ...hgetall(1000, 20, 20), keysPerOperation: 0 }) },
};

/** The cache holds a fraction of the keys, which are read in turn, so each is evicted before it is read again. */
const missing = {
  title: 'get that misses',
  price: { of: 'slotwise', over: 'slotwise-uncached', atMost: 1.5 },
  setup: { cacheBytes: 2 ** 20 },
  task: () => ({ ...get(small()), countedCommands: ['get'] }),
} as const;

const misses = { 'miss-1': { ...missing, callers: 1 }, 'miss-256': { ...missing, callers: 256 } };

// A ledger is a hash, so its own writes are among none of the counted commands.
const countedSet = () => ({ ...set(small()), countedCommands: ['set'] });
/** No two keys of one of these batches share a slot, so every client makes a command of each. */
const countedMset = () => ({ ...mset(small(), 100), countedCommands: ['set', 'mset'] });

const racer = 'slotwise-once';

// biome-ignore format: one workload on each line
const once = {
  'once-set':    { title: 'set',              callers: 256, racer, target: { must: 1.6, goal: 2.5 }, task: countedSet },
  'once-incr':   { title: 'incr',             callers: 256, racer, target: { must: 2,   goal: 3 },   task: () => incr(20_000) },
  'once-mset':   { title: 'mset of 100 keys', callers: 8,   racer, target: { must: 1.6, goal: 2.5 }, task: countedMset, peers: builtInNames },
  'once-set-16': { title: 'set',              callers: 16,  racer, task: countedSet },
  'once-set-1':  { title: 'set',              callers: 1,   racer, task: countedSet },
} as const;

const ofAdapter: Price = { of: 'slotwise-ioredis', over: 'slotwise', atMost: 1.25 };

const adapter = Object.fromEntries(
  Object.entries(headline).map(([name, { title, callers, task }]): [string, Workload] => [
    `adapter-${name}`,
    { title, callers, task, price: ofAdapter },
  ]),
);

const byGroup: (readonly [string, Record<string, Workload>])[] = [
  ...Object.entries({ headline, commands, settings, messages, hits, misses, once, adapter }),
  ...widthGroups,
];

const all = new Map(byGroup.flatMap(([, group]) => Object.entries(group)));

export const workloadNames = [...all.keys()];

export function workloadOf(name: string): Workload {
  const workload = all.get(name);
  if (!workload) throw new Error(`There is no workload ${JSON.stringify(name)}`);
  return workload;
}

/** Each group can be run by its name, and has a table of its own in the summary and in the docs. */
export const groups = new Map(byGroup.map(([name, group]) => [name, Object.keys(group)]));

export const headlineNames = Object.keys(headline);

export const onceNames = Object.keys(once);

/** These run only when they are named. */
export const widthNames = widthGroups.flatMap(([, group]) => Object.keys(group));

export function titleOf(name: string): string {
  const { title, callers, setup } = workloadOf(name);
  if (setup?.channels) return title;
  return `${title}, ${whole.format(callers)} ${callers === 1 ? 'caller' : 'callers'}`;
}

export const racerOf = (name: string): ClientName => workloadOf(name).racer ?? 'slotwise';

/** The clients that take part in a workload. */
export function fieldOf(name: string): ClientName[] {
  const { price, racer, hasBuiltIn, setup, peers = usualPeers } = workloadOf(name);
  if (price) return [price.of, price.over];
  const able = [...peers, ...(hasBuiltIn ? builtInNames : [])]
    .filter((peer) => !setup?.keyPrefix || !withoutKeyPrefix.includes(peer))
    .filter((peer) => !setup?.cacheBytes || !withoutCache.includes(peer))
    .filter((peer) => !setup?.channels || peer !== 'ioredis-auto');
  if (racer) return [racer, 'slotwise', ...able];
  return name in headline ? ['slotwise', 'floor', ...able] : ['slotwise', ...able];
}
