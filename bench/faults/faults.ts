import type { StartOptions, TestCluster } from '../../src/testing';
import {
  cutConnections,
  cutWhileResharding,
  failOver,
  type Incident,
  losePrimary,
  reshard,
  restartAll,
} from './incidents';
import type { Limits } from './limits';

export interface Fault {
  readonly title: string;
  readonly cluster: StartOptions;
  readonly limits: Limits;
  readonly needsAtomicMigration?: boolean;
  inflict(cluster: TestCluster): Promise<Incident>;
}

/** Only processes die here, so what was handed to the kernel is safe without waiting for the disk. */
const LOGGED = { appendonly: 'yes', appendfsync: 'no' };

const UNNOTICED: Limits = { errors: 0, errorsExactlyOnce: 0, inOrder: true };

const cut: Fault = {
  title: '18 connections cut, replies lost',
  cluster: { proxy: true },
  limits: { errors: 'on the wire', errorsExactlyOnce: 0, inOrder: true },
  inflict: (cluster) => cutConnections(cluster, 6),
};

const kill: Fault = {
  title: 'primary killed',
  cluster: { replicas: 1, config: LOGGED },
  limits: { errors: 12, errorsExactlyOnce: 0, recoveryMs: 300 },
  inflict: (cluster) => losePrimary(cluster, 'kill'),
};

const freeze: Fault = {
  title: 'primary frozen',
  cluster: kill.cluster,
  limits: { errors: 250, errorsExactlyOnce: 4, recoveryMs: 500, sparesOtherShards: true },
  inflict: (cluster) => losePrimary(cluster, 'freeze'),
};

export const faults = {
  reshard: {
    title: 'rebalance, scale out and scale in',
    cluster: {},
    limits: UNNOTICED,
    inflict: (cluster) => reshard(cluster, { method: 'keys', pauseMs: 20 }),
  },
  'reshard-atomic': {
    title: 'the same by atomic migration',
    cluster: {},
    limits: UNNOTICED,
    needsAtomicMigration: true,
    inflict: (cluster) => reshard(cluster, { method: 'atomic' }),
  },
  cut,
  'cut-reshard': {
    ...cut,
    title: '18 connections cut during a reshard',
    inflict: (cluster) => cutWhileResharding(cluster, 6),
  },
  failover: {
    title: '6 planned failovers',
    cluster: { replicas: 1 },
    limits: UNNOTICED,
    inflict: (cluster) => failOver(cluster, 2),
  },
  kill,
  'kill-15s': {
    ...kill,
    title: 'primary killed, 15 s node timeout',
    cluster: { ...kill.cluster, nodeTimeoutMs: 15_000 },
  },
  freeze,
  'freeze-partial': {
    ...freeze,
    title: 'primary frozen, full coverage not required',
    cluster: { replicas: 1, config: { ...LOGGED, 'cluster-require-full-coverage': 'no' } },
  },
  restart: {
    title: 'every node restarted',
    cluster: { config: LOGGED },
    limits: { errors: 12, errorsExactlyOnce: 0, recoveryMs: 500 },
    inflict: restartAll,
  },
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof faults;

export const faultNames = Object.keys(faults) as FaultName[];
