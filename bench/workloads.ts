import { get, hgetall, mget, mset, pipeline, set, strings, type Task } from './tasks';

export interface Workload {
  readonly title: string;
  /** How many callers run at once. Each awaits one operation before it starts the next. */
  readonly callers: number;
  /** The ratio to the best peer that slotwise must reach, and the one that it aims for. */
  readonly must: number;
  readonly goal: number;
  task(): Task;
}

const small = () => strings(20_000, 100);

// biome-ignore format: one workload on each line
export const workloads = {
  'get-256':  { title: 'get',                                 callers: 256, must: 4,    goal: 5,   task: () => get(small()) },
  'set-256':  { title: 'set',                                 callers: 256, must: 4,    goal: 5,   task: () => set(small()) },
  mget:       { title: 'mget of 100 keys',                    callers: 8,   must: 4,    goal: 5,   task: () => mget(small(), 100) },
  mset:       { title: 'mset of 100 keys',                    callers: 8,   must: 4,    goal: 5,   task: () => mset(small(), 100) },
  'get-16':   { title: 'get',                                 callers: 16,  must: 2,    goal: 3,   task: () => get(small()) },
  hgetall:    { title: 'hgetall of 20 fields',                callers: 64,  must: 2,    goal: 3,   task: () => hgetall(1000, 20, 20) },
  pipeline:   { title: 'pipeline of 1,000 mixed get and set', callers: 2,   must: 2,    goal: 3,   task: () => pipeline(small(), 1000) },
  'get-1':    { title: 'get',                                 callers: 1,   must: 1.15, goal: 1.3, task: () => get(small()) },
  'get-64k':  { title: 'get of 64 KiB',                       callers: 16,  must: 1.15, goal: 1.5, task: () => get(strings(64, 65_536)) },
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof workloads;

export const workloadNames = Object.keys(workloads) as WorkloadName[];
