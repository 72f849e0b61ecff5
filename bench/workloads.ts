import { get, hgetall, incr, mget, mset, pipeline, set, strings, type Task } from './tasks';

/** The ratio to the best peer that slotwise must reach, and the one that it aims for. */
export interface Target {
  readonly must: number;
  readonly goal: number;
}

export interface Workload {
  readonly title: string;
  /** How many callers run at once. Each awaits one operation before it starts the next. */
  readonly callers: number;
  /** Without one, the workload is not a race: it sets `exactlyOnce` beside plain slotwise. */
  readonly target?: Target;
  task(): Task;
}

const small = () => strings(20_000, 100);

// biome-ignore format: one workload on each line
export const workloads = {
  'get-256':  { title: 'get',                                 callers: 256, target: { must: 4,    goal: 5 },   task: () => get(small()) },
  'set-256':  { title: 'set',                                 callers: 256, target: { must: 4,    goal: 5 },   task: () => set(small()) },
  mget:       { title: 'mget of 100 keys',                    callers: 8,   target: { must: 4,    goal: 5 },   task: () => mget(small(), 100) },
  mset:       { title: 'mset of 100 keys',                    callers: 8,   target: { must: 4,    goal: 5 },   task: () => mset(small(), 100) },
  'get-16':   { title: 'get',                                 callers: 16,  target: { must: 2,    goal: 3 },   task: () => get(small()) },
  hgetall:    { title: 'hgetall of 20 fields',                callers: 64,  target: { must: 2,    goal: 3 },   task: () => hgetall(1000, 20, 20) },
  pipeline:   { title: 'pipeline of 1,000 mixed get and set', callers: 2,   target: { must: 2,    goal: 3 },   task: () => pipeline(small(), 1000) },
  'get-1':    { title: 'get',                                 callers: 1,   target: { must: 1.15, goal: 1.3 }, task: () => get(small()) },
  'get-64k':  { title: 'get of 64 KiB',                       callers: 16,  target: { must: 1.15, goal: 1.5 }, task: () => get(strings(64, 65_536)) },
  // Last, because their ledgers stay on the servers.
  'once-set':  { title: 'set with exactlyOnce',               callers: 256, task: () => ({ ...set(small()), countedCommand: 'set' }) },
  'once-incr': { title: 'incr with exactlyOnce',              callers: 256, task: () => incr(20_000) },
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof workloads;

export const workloadNames = Object.keys(workloads) as WorkloadName[];
