import { builtInNames, type ClientName, peerNames, slotwiseNames, withoutKeyPrefix } from './clients';
import type { Setup } from './clients/client';
import {
  get,
  hgetall,
  incr,
  mget,
  mset,
  multi,
  pipeline,
  scanKeys,
  script,
  set,
  strings,
  type Task,
  xadd,
  zrange,
} from './tasks';

/** The ratio to the best peer that slotwise must reach, and the one that it aims for. */
export interface Target {
  readonly must: number;
  readonly goal?: number;
  /** It holds only where the client is the limit. */
  readonly unlessServerBound?: boolean;
}

export interface Workload {
  readonly title: string;
  /** How many callers run at once. Each awaits one operation before it starts the next. */
  readonly callers: number;
  /** Without one, the workload is not a race: it sets `exactlyOnce` beside plain slotwise. */
  readonly target?: Target;
  /** Set where some peers have a cross-slot method of their own, to be measured beside their fastest way. */
  readonly hasBuiltIn?: boolean;
  readonly setup?: Omit<Setup, 'ca'> & { readonly tls?: boolean };
  task(): Task;
}

const small = () => strings(20_000, 100);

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
  xadd:   { title: 'xadd',                         callers: 256, target: twiceIfPossible, task: () => xadd(strings(1000, 100), 100) },
  zrange: { title: 'zrange of 1,000 members',      callers: 16,  target: twiceIfPossible, task: () => zrange(100, 1000, 20) },
  scan:   { title: 'scanKeys over 20,000 keys',    callers: 4,   target: twiceIfPossible, task: () => scanKeys(small(), 1000) },
};

function varied(base: Workload, how: string, setup: NonNullable<Workload['setup']>): Workload {
  return { ...base, title: `${base.title} ${how}`, target: { must: 2 }, setup };
}

// biome-ignore format: one workload on each line
const settings = {
  'get-prefix':   varied(headline['get-256'], 'with keyPrefix', { keyPrefix: 'app:' }),
  'mget-prefix':  varied(headline.mget,       'with keyPrefix', { keyPrefix: 'app:' }),
  'get-replica':  varied(headline['get-256'], 'from replicas',  { fromReplicas: true }),
  'mget-replica': varied(headline.mget,       'from replicas',  { fromReplicas: true }),
  'get-tls':      varied(headline['get-256'], 'over TLS',       { tls: true }),
  'mget-tls':     varied(headline.mget,       'over TLS',       { tls: true }),
};

// biome-ignore format: one workload on each line
const once = {
  'once-set':  { title: 'set with exactlyOnce',  callers: 256, task: () => ({ ...set(small()), countedCommand: 'set' }) },
  'once-incr': { title: 'incr with exactlyOnce', callers: 256, task: () => incr(20_000) },
};

const all = { ...headline, ...commands, ...settings, ...once };

export type WorkloadName = keyof typeof all;

export const workloads: Record<WorkloadName, Workload> = all;

const namesIn = (group: object): WorkloadName[] => Object.keys(group) as WorkloadName[];

export const workloadNames = namesIn(all);

/** Each group can be run by its name, and has a table of its own in the summary and in the docs. */
export const groups = new Map(
  Object.entries({ headline, commands, settings, once }).map(([name, group]) => [name, namesIn(group)]),
);

/** The clients that take part in a workload. */
export function fieldOf(name: WorkloadName): ClientName[] {
  const { target, hasBuiltIn, setup } = workloads[name];
  if (!target) return slotwiseNames;
  const peers = peerNames
    .filter((peer) => hasBuiltIn || !builtInNames.includes(peer))
    .filter((peer) => !setup?.keyPrefix || !withoutKeyPrefix.includes(peer));
  return name in headline ? ['slotwise', 'floor', ...peers] : ['slotwise', ...peers];
}
