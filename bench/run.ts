import { writeFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { type Result, racerFigures } from './figures';
import { type Flags, parseFlags, readFlags, usage } from './flags';
import { measure, profilePath } from './measure';
import { chooseCores } from './pinning';
import { formatSummary } from './report/summary';
import { formatWorkload } from './report/workload';
import { PRIMARIES, readVersion, Stage } from './servers';
import { compileWorkers } from './worker-process';
import { widthNames, workloadOf } from './workloads';

async function run({ workloads: names, plan, json }: Flags): Promise<void> {
  await compileWorkers(['worker', 'first-reply']);
  const cores = chooseCores();
  const stage = new Stage(cores?.servers);
  try {
    const server = await readVersion((await stage.serversFor(workloadOf(names[0] as string))).cluster);
    const setup = { server, node: process.version, cpu: cpus()[0]?.model };
    console.log(
      `${PRIMARIES} ${setup.server} primaries (unless a row says otherwise) on loopback; Node ${setup.node}; ${setup.cpu}.`,
    );
    console.log(
      cores
        ? `Clients run one at a time on core ${cores.client}, and the servers on core ${cores.servers}.`
        : 'NOT PINNED (that takes taskset and two cores): clients and servers may use any core.',
    );
    console.log(`Medians of ${plan.rounds} rounds. A batch is one operation.`);
    console.log('Spread is the gap between the fastest round and the slowest, over the median.\n');

    const results: Result[] = [];
    for (const workload of names) {
      const servers = await stage.serversFor(workloadOf(workload));
      const result = await measure(workload, plan, servers, cores?.client);
      results.push(result);
      console.log(`${formatWorkload(result)}\n`);
      if (plan.profile && racerFigures(result)) console.log(`Wrote ${profilePath(workload)}\n`);
      // Width goes beyond what some peers can do.
      const failed = widthNames.includes(workload)
        ? result.failures.slotwise
        : Object.keys(result.failures)[0];
      if (failed) process.exitCode = 1;
    }
    console.log(formatSummary(results));

    if (json) {
      const record = { ...setup, plan, results };
      await writeFile(json, `${JSON.stringify(record, null, 2)}\n`);
    }
  } finally {
    await stage.stop();
  }
}

await run(readFlags(usage, parseFlags));
