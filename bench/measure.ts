import { type ClientName, peerNames } from './clients';
import type { Setup } from './clients/client';
import { whileResharding } from './conditions';
import type { Round } from './driver';
import { type MeasuredRound, type Result, summarise } from './figures';
import { readTotals, type Servers, seed } from './servers';
import type { Task } from './tasks/task';
import { programPaths, WorkerProcess } from './worker-process';
import { fieldOf, racerOf, widthNames, workloadOf } from './workloads';

export interface Plan {
  readonly clients: ClientName[];
  readonly rounds: number;
  /** Where these two are not given, they depend on the workload. */
  readonly durationMs: number | undefined;
  readonly warmUpMs: number | undefined;
  readonly profile: boolean;
}

export const PACES = {
  usual: { durationMs: 300, warmUpMs: 1000 },
  width: { durationMs: 200, warmUpMs: 1000 },
  /** A round must span a reshard's busy and quiet phases alike. */
  resharding: { durationMs: 600, warmUpMs: 1000 },
};

interface Entrant {
  readonly client: ClientName;
  readonly worker: WorkerProcess;
  readonly rounds: MeasuredRound[];
}

export const profilePath = (workload: string): string => `slotwise-${workload}.cpuprofile`;

/** A peer that holds up the run for a second, at under a third of another's rate, cannot be the best. */
function hopelessIn(warmUps: Map<Entrant, Round>): Entrant[] {
  const rate = ({ operations, elapsedMs }: Round): number => operations / elapsedMs;
  const peers = [...warmUps].filter(([{ client }]) => peerNames.includes(client));
  const best = Math.max(...peers.map(([, round]) => rate(round)));
  return peers.flatMap(([peer, round]) => (round.elapsedMs > 1000 && rate(round) < best / 3 ? peer : []));
}

/** Runs one workload. Its processes are new, so what V8 learnt from one workload cannot colour the next. */
export async function measure(
  workload: string,
  plan: Plan,
  { cluster, seeds }: Servers,
  core: number | undefined,
): Promise<Result> {
  const { task: makeTask, setup: wanted, servers } = workloadOf(workload);
  const isWidth = widthNames.includes(workload);
  const pace = PACES[servers?.resharding ? 'resharding' : isWidth ? 'width' : 'usual'];
  const { durationMs = pace.durationMs, warmUpMs = pace.warmUpMs } = plan;
  const work = makeTask();
  const task: Partial<Task> = 'channel' in work ? {} : work;
  const setup: Setup = { ...wanted, ...(cluster.tls && { ca: cluster.tls.ca }) };
  await seed(cluster, setup, task);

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

  /** Has a client run, on keys that are all there. */
  async function turn(entrant: Entrant, step: () => Promise<unknown>): Promise<void> {
    if (task.spendsInputs && !result.failures[entrant.client]) await seed(cluster, setup, task);
    await attempt(entrant, step);
  }

  async function timedRound({ client, worker, rounds }: Entrant): Promise<void> {
    const before = await readTotals(cluster, task.countedCommands);
    const round = await worker.round({ durationMs });
    const after = await readTotals(cluster, task.countedCommands);
    // An 'OK' alone does not show that a write happened, nor a right value that it came from a server.
    // Keys that are migrated count as read and written, so a reshard leaves only the replies to go by.
    if (task.keysPerOperation !== undefined && !servers?.resharding) {
      const [counted, expected] = [after.keys - before.keys, round.operations * task.keysPerOperation];
      if (counted !== expected) throw new Error(`the servers read or wrote ${counted} keys, not ${expected}`);
      // node-redis cannot prefer replicas: it gives the primary every other read.
      const share = (after.keysOnReplicas - before.keysOnReplicas) / expected;
      if (setup.fromReplicas && share < (client.startsWith('node-redis') ? 0.4 : 0.99))
        throw new Error(`the replicas served only ${Math.round(share * 100)}% of the reads`);
    }
    // A program's CPU is not the worker's.
    const clientCpuUs = 'commandLine' in work ? Number.NaN : round.clientCpuUs;
    rounds.push({ ...round, clientCpuUs, serverCpuUs: after.cpuUs - before.cpuUs });
  }

  async function warmUp(): Promise<void> {
    const warmUps = new Map<Entrant, Round>();
    for (const entrant of entrants) {
      await turn(entrant, async () =>
        warmUps.set(entrant, await entrant.worker.round({ durationMs: warmUpMs / 2 })),
      );
    }
    if (!isWidth) return;
    for (const { client, worker } of hopelessIn(warmUps)) {
      result.failures[client] = "under a third of the best peer's rate in the warm-up";
      await worker.stop();
    }
  }

  async function race(): Promise<void> {
    // In two passes, because code that V8 optimised during one round can be thrown away as that round ends.
    await warmUp();
    await warmUp();

    for (let round = 0; round < plan.rounds; round++) {
      // A different client leads each round, so a drift in the machine's speed falls on all alike.
      const lead = round % entrants.length;
      for (const entrant of [...entrants.slice(lead), ...entrants.slice(0, lead)]) {
        await turn(entrant, () => timedRound(entrant));
      }
    }

    // The profile gets a round of its own, which keeps the profiler's cost out of the figures.
    const racer = entrants.find(({ client }) => client === racerOf(workload));
    if (plan.profile && racer) {
      const request = { durationMs: plan.rounds * durationMs, profilePath: profilePath(workload) };
      await turn(racer, () => racer.worker.round(request));
    }
  }

  try {
    for (const client of plan.clients.filter((name) => fieldOf(workload).includes(name))) {
      const worker = new WorkerProcess({ client, workload, seeds, setup, paths: programPaths() }, core);
      const entrant = { client, worker, rounds: [] };
      entrants.push(entrant);
      await attempt(entrant, () => worker.ready);
    }
    await (servers?.resharding ? whileResharding(cluster, race()) : race());
  } finally {
    await Promise.all(entrants.map(({ worker }) => worker.stop()));
  }

  for (const { client, rounds } of entrants) {
    if (!result.failures[client]) result.figures[client] = summarise(rounds);
  }
  return result;
}
