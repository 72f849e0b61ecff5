// The measured process: one client on one workload. It runs as compiled JavaScript, with no loader.
import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import { type ClientName, openClient } from './clients';
import type { FullClient, Setup } from './clients/client';
import { Driver, type Round } from './driver';
import { Receiver } from './receiver';
import { type WorkloadName, workloads } from './workloads';

export interface Assignment {
  readonly client: ClientName;
  readonly workload: WorkloadName;
  readonly seeds: string[];
  readonly setup: Setup;
}

export interface RoundRequest {
  readonly durationMs: number;
  /** Where to write a CPU profile of the round. */
  readonly profilePath?: string;
}

async function profiled(path: string, run: () => Promise<Round>): Promise<Round> {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.setSamplingInterval', { interval: 250 });
  await session.post('Profiler.start');
  const round = await run();
  const { profile } = await session.post('Profiler.stop');
  await writeFile(path, JSON.stringify(profile));
  return round;
}

process.on('disconnect', () => process.exit());

const assignment: Assignment = JSON.parse(process.argv[2] ?? '');
const { task, callers } = workloads[assignment.workload];
const client = await openClient(assignment.client, assignment.seeds, assignment.setup);
const work = task();
const driver =
  'channel' in work
    ? await new Receiver(await openClient('floor', assignment.seeds), work).listenOn(client as FullClient)
    : new Driver(client, work, callers);

// A failed call or a wrong reply is left unhandled: Node prints it and exits, which the parent reports.
process.on('message', async ({ durationMs, profilePath }: RoundRequest) => {
  const run = () => driver.round(durationMs);
  process.send?.(await (profilePath ? profiled(profilePath, run) : run()));
});
process.send?.('ready');
