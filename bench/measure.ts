import type { TestCluster } from '../src/testing';
import type { ClientName } from './clients';
import type { Setup } from './clients/client';
import { type MeasuredRound, type Result, summarise } from './figures';
import { readTotals, seed } from './servers';
import type { Task } from './tasks';
import { WorkerProcess } from './worker-process';
import { fieldOf, type WorkloadName, workloads } from './workloads';

export interface Plan {
  readonly clients: ClientName[];
  readonly rounds: number;
  readonly durationMs: number;
  readonly warmUpMs: number;
  readonly profile: boolean;
}

interface Entrant {
  readonly client: ClientName;
  readonly worker: WorkerProcess;
  readonly rounds: MeasuredRound[];
}

export const profilePath = (workload: WorkloadName): string => `slotwise-${workload}.cpuprofile`;

/** Runs one workload. Its processes are new, so what V8 learnt from one workload cannot colour the next. */
export async function measure(
  workload: WorkloadName,
  plan: Plan,
  servers: TestCluster,
  core: number | undefined,
): Promise<Result> {
  const work = workloads[workload].task();
  const task: Partial<Task> = 'channel' in work ? {} : work;
  const setup: Setup = { ...workloads[workload].setup, ...(servers.tls && { ca: servers.tls.ca }) };
  await seed(servers, setup, task);

  const result: Result = { workload, pinned: core !== undefined, figures: {}, failures: {} };
  const entrants: Entrant[] = [];

  /** A client that fails drops out, and the others go on. */
  async function attempt({ client, worker }: Entrant, step: () => Promise<unknown>): Promise<void> {
    if (result.failures[client]) return;
    try {
      await step();
    } catch (error) {
      result.failures[client] = (error as Error).message;
      await worker.stop();
    }
  }

  async function timedRound({ client, worker, rounds }: Entrant): Promise<void> {
    const before = await readTotals(servers, task.countedCommand);
    const round = await worker.round({ durationMs: plan.durationMs });
    const after = await readTotals(servers, task.countedCommand);
    // An 'OK' alone does not show that a write happened, nor a right value that it came from a server.
    if (task.keysPerOperation !== undefined) {
      const [counted, expected] = [after.keys - before.keys, round.operations * task.keysPerOperation];
      if (counted !== expected) throw new Error(`the servers read or wrote ${counted} keys, not ${expected}`);
      // node-redis cannot prefer replicas: it gives the primary every other read.
      const share = (after.keysOnReplicas - before.keysOnReplicas) / expected;
      if (setup.fromReplicas && share < (client.startsWith('node-redis') ? 0.4 : 0.99))
        throw new Error(`the replicas served only ${Math.round(share * 100)}% of the reads`);
    }
    rounds.push({ ...round, serverCpuUs: after.cpuUs - before.cpuUs });
  }

  try {
    for (const client of plan.clients) {
      if (!fieldOf(workload).includes(client)) continue;
      const worker = new WorkerProcess({ client, workload, seeds: servers.seeds, setup }, core);
      const entrant = { client, worker, rounds: [] };
      entrants.push(entrant);
      await attempt(entrant, () => worker.ready);
    }

    // In two passes, because code that V8 optimised during one round can be thrown away as that round ends.
    for (const entrant of [...entrants, ...entrants]) {
      await attempt(entrant, () => entrant.worker.round({ durationMs: plan.warmUpMs / 2 }));
    }

    for (let round = 0; round < plan.rounds; round++) {
      // A different client leads each round, so a drift in the machine's speed falls on all alike.
      const lead = round % entrants.length;
      for (const entrant of [...entrants.slice(lead), ...entrants.slice(0, lead)]) {
        await attempt(entrant, () => timedRound(entrant));
      }
    }

    // The profile gets a round of its own, which keeps the profiler's cost out of the figures.
    const slotwise = entrants.find(({ client }) => client === 'slotwise');
    if (plan.profile && slotwise) {
      const request = { durationMs: plan.rounds * plan.durationMs, profilePath: profilePath(workload) };
      await attempt(slotwise, () => slotwise.worker.round(request));
    }
  } finally {
    await Promise.all(entrants.map(({ worker }) => worker.stop()));
  }

  for (const { client, rounds } of entrants) {
    if (!result.failures[client]) result.figures[client] = summarise(rounds);
  }
  return result;
}
