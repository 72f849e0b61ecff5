// The measured process: one client on one workload. It runs as compiled JavaScript, with no loader.
import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import { openClient } from './clients';
import type { FullClient, Setup } from './clients/client';
import { Driver, type Round } from './driver';
import { Receiver } from './receiver';
import { running, type Surroundings } from './tasks/programs';
import { workloadOf } from './workloads';

export interface Assignment extends Surroundings {
  readonly workload: string;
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

async function prepare(assignment: Assignment): Promise<Driver | Receiver> {
  const { client: name, workload, seeds, setup } = assignment;
  const { task, callers, holdsConnection } = workloadOf(workload);
  const work = task();
  if ('commandLine' in work) return new Driver([{} as FullClient], running(work, assignment));
  const open = (): Promise<FullClient> => openClient(name, seeds, setup);
  if ('channel' in work) return new Receiver(await openClient('floor', seeds), work).listenOn(await open());
  const shared = holdsConnection && name !== 'slotwise' ? undefined : await open();
  return new Driver(await Promise.all(Array.from({ length: callers }, () => shared ?? open())), work);
}

process.on('disconnect', () => process.exit());
// A failed call or a wrong reply is left unhandled, and ends here. The parent then stops the process.
process.on('uncaughtException', (error) => process.send?.({ failure: String(error) }));

const driver = await prepare(JSON.parse(process.argv[2] ?? ''));
process.on('message', async ({ durationMs, profilePath }: RoundRequest) => {
  const run = () => driver.round(durationMs);
  process.send?.(await (profilePath ? profiled(profilePath, run) : run()));
});
process.send?.({});
