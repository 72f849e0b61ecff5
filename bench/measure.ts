import { builtInNames, type ClientName, openClient, slotwiseNames } from './clients';
import { type MeasuredRound, type Result, summarise } from './figures';
import { readTotals, type Servers } from './servers';
import { WorkerProcess } from './worker-process';
import { type Workload, type WorkloadName, workloads } from './workloads';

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
  servers: Servers,
  core: number | undefined,
): Promise<Result> {
  const { target, task: makeTask }: Workload = workloads[workload];
  const task = makeTask();
  const seeder = await openClient('floor', servers.seeds);
  await task.seed(seeder).finally(() => seeder.close());

  const result: Result = { workload, figures: {}, failures: {} };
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

  async function timedRound({ worker, rounds }: Entrant): Promise<void> {
    const before = await readTotals(servers, task.countedCommand);
    const round = await worker.round({ durationMs: plan.durationMs });
    const after = await readTotals(servers, task.countedCommand);
    // An 'OK' alone does not show that a write happened, nor a right value that it came from a server.
    const [counted, expected] = [after.keys - before.keys, round.operations * task.keysPerOperation];
    if (counted !== expected) throw new Error(`the servers read or wrote ${counted} keys, not ${expected}`);
    rounds.push({ ...round, serverCpuUs: after.cpuUs - before.cpuUs });
  }

  try {
    for (const client of plan.clients) {
      if (target ? client === 'slotwise-once' : !slotwiseNames.includes(client)) continue;
      if (builtInNames.includes(client) && !task.hasBuiltIn) continue;
      const worker = new WorkerProcess({ client, workload, seeds: servers.seeds }, core);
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
