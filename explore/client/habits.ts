import type { Terms } from '../history';
import type { Habit } from '../plan';
import type { WORKS } from './works';

export interface Ways extends Pick<Terms, 'source' | 'exactlyOnce'> {
  /** Each kind of work, with its weight. */
  readonly works: Partial<Record<keyof typeof WORKS, number>>;
  readonly gapMs: number;
  readonly subscribes?: boolean;
  readonly poolSize?: number;
}

const READS = { read: 8, constant: 2, hash: 1, mget: 1, 'read pair': 4 };
const WRITES = {
  append: 4,
  sequence: 3,
  pipeline: 2,
  transaction: 1,
  'transaction that deletes': 2,
  'write pair': 1,
  push: 1,
};
const SCRIPTS = {
  script: 3,
  'script that deletes': 3,
  'script with an undeclared key': 3,
  'script that fails': 1,
};
const LEASES = { pop: 4, watch: 3, wait: 1, push: 3 };
const ODDITIES = { 'staged pipeline': 3, 'unknown command': 3, publish: 2, 'brief subscription': 1 };

export const HABITS: Record<Habit, Ways> = {
  /** Gives the others something to miss. */
  neighbour: { works: { append: 4, 'write pair': 2, publish: 1, spublish: 3, push: 1 }, gapMs: 25 },
  mixed: { works: { ...READS, ...WRITES, ...ODDITIES, script: 1, pop: 1, watch: 1 }, gapMs: 50 },
  scripts: { works: { ...SCRIPTS, append: 2, sequence: 2, read: 2, constant: 2 }, gapMs: 60 },
  'exactly-once': { works: { ...WRITES, ...SCRIPTS, read: 3 }, gapMs: 70, exactlyOnce: true },
  cached: { works: { ...READS, append: 1, script: 1 }, gapMs: 25, source: 'cache' },
  replicas: { works: { ...READS, pipeline: 1 }, gapMs: 50, source: 'replica' },
  subscriber: { works: {}, gapMs: 1000, subscribes: true },
  leases: { works: { ...LEASES, read: 2 }, gapMs: 80, poolSize: 2, subscribes: true },
};
