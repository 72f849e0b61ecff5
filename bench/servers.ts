import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster, type TestCluster } from '../src/testing';
import { openClient, usesStore } from './clients';
import type { Setup } from './clients/client';
import { addDelay } from './conditions';
import { pin } from './pinning';
import type { Task } from './tasks/task';
import type { Workload } from './workloads';

export const PRIMARIES = 3;

type Nodes = TestCluster['nodes'];
type Info = Map<string, string>;

export interface ServerTotals {
  readonly cpuUs: number;
  /** Keys found by reads, plus keys written; or the calls of the given commands, from scripts too. */
  readonly keys: number;
  readonly keysOnReplicas: number;
}

/** Each server's `INFO`, by field. */
async function readInfo(nodes: Nodes): Promise<Info[]> {
  const texts = await Promise.all(nodes.map((node) => node.call('INFO', 'all')));
  return texts.map(
    (text) =>
      new Map(
        String(text)
          .split('\r\n')
          .map((line) => line.split(':', 2) as [string, string]),
      ),
  );
}

function sum(infos: Info[], ...fields: string[]): number {
  // A command's line starts with `calls=`, and is absent until its first call.
  const read = (text = '0'): number => Number.parseFloat(text.replace('calls=', ''));
  return infos.flatMap((info) => fields.map((field) => read(info.get(field)))).reduce((a, b) => a + b, 0);
}

export async function readTotals(
  { nodes }: TestCluster,
  commands?: readonly string[],
): Promise<ServerTotals> {
  const infos = await readInfo(nodes);
  const counters = commands?.map((name) => `cmdstat_${name}`) ?? [
    'keyspace_hits',
    'rdb_changes_since_last_save',
  ];
  return {
    cpuUs: sum(infos, 'used_cpu_user', 'used_cpu_sys') * 1e6,
    keys: sum(infos, ...counters),
    keysOnReplicas: sum(
      infos.filter((info) => info.get('role') === 'slave'),
      ...counters,
    ),
  };
}

export async function readVersion({ nodes }: TestCluster): Promise<string> {
  const [info] = await readInfo(nodes);
  const valkey = info?.get('valkey_version');
  return valkey ? `Valkey ${valkey}` : `Redis ${info?.get('redis_version')}`;
}

/** Leaves the task's keys, and no others, on every node. */
export async function seed(cluster: TestCluster, setup: Setup, task: Partial<Task>): Promise<void> {
  const primaries = await cluster.primaries();
  await Promise.all(primaries.map((node) => node.call('FLUSHALL')));
  // A store's keys are written by the peer's store. What is seeded before every round is written by the quickest.
  const name = usesStore(setup) ? 'node-redis' : task.spendsInputs ? 'floor' : 'ioredis';
  const seeder = await openClient(name, cluster.seeds, { ...setup, oneSlot: false });
  try {
    await task.seed?.(seeder);
  } finally {
    await seeder.close();
  }
  const offsetOf = async (node: Nodes[number]): Promise<number> =>
    sum(await readInfo([node]), 'master_repl_offset');
  for (const primary of primaries) {
    const written = await offsetOf(primary);
    for (const replica of await cluster.replicasOf(primary)) {
      while ((await offsetOf(replica)) < written) await sleep(10);
    }
  }
}

/** A cluster, and the addresses at which the measured clients reach it. */
export interface Servers {
  readonly cluster: TestCluster;
  readonly seeds: string[];
}

/** Keeps one cluster running, and replaces it when a workload needs another kind. */
export class Stage {
  private current: (Servers & { kind: string }) | undefined;

  constructor(private readonly core: number | undefined) {}

  async serversFor({ setup, servers = {} }: Pick<Workload, 'setup' | 'servers'>): Promise<Servers> {
    // With a second node, copying each broadcast over the cluster bus would cost far more than receiving it.
    const options = {
      primaries: servers.primaries ?? (setup?.channels ? 1 : PRIMARIES),
      replicas: setup?.fromReplicas ? 1 : 0,
      tls: setup?.tls ?? false,
    };
    const kind = JSON.stringify([options, servers]);
    if (this.current?.kind === kind) return this.current;
    await this.stop();
    const cluster = await startCluster(options);
    this.current = { kind, cluster, seeds: cluster.seeds };
    const pids = cluster.nodes.map(({ pid }) => pid);
    // This process relays or moves the slots, which must take nothing from the client's core.
    if (servers.delayMs || servers.resharding) pids.push(process.pid);
    if (this.core !== undefined) for (const pid of pids) pin(pid, this.core);
    if (servers.delayMs) this.current = { kind, cluster, seeds: await addDelay(cluster, servers.delayMs) };
    return this.current;
  }

  async stop(): Promise<void> {
    await this.current?.cluster.stop();
  }
}
