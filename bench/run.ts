import { writeFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { startCluster } from '../src/testing';
import type { Result } from './figures';
import { type Flags, parseFlags, readFlags, usage } from './flags';
import { measure, profilePath } from './measure';
import { chooseCores, pin } from './pinning';
import { formatSummary, formatWorkload } from './report';
import { readVersion } from './servers';
import { compileWorkers } from './worker-process';

const PRIMARIES = 3;

async function run({ workloads, plan, json }: Flags): Promise<void> {
  await compileWorkers();
  const cluster = await startCluster({ primaries: PRIMARIES, proxy: false });
  try {
    const cores = chooseCores();
    if (cores) for (const { pid } of cluster.nodes) pin(pid, cores.servers);

    const setup = { server: await readVersion(cluster), node: process.version, cpu: cpus()[0]?.model };
    console.log(`${PRIMARIES} ${setup.server} primaries on loopback; Node ${setup.node}; ${setup.cpu}.`);
    console.log(
      cores
        ? `Clients run one at a time on core ${cores.client}, and the servers on core ${cores.servers}.`
        : 'NOT PINNED (that takes taskset and two cores): clients and servers may use any core.',
    );
    console.log(`Medians of ${plan.rounds} rounds of ${plan.durationMs} ms. A batch is one operation.`);
    console.log('Spread is the gap between the fastest round and the slowest, over the median.\n');

    const results: Result[] = [];
    for (const workload of workloads) {
      const result = await measure(workload, plan, cluster, cores?.client);
      results.push(result);
      console.log(`${formatWorkload(result)}\n`);
      if (plan.profile && result.figures.slotwise) console.log(`Wrote ${profilePath(workload)}\n`);
      if (Object.keys(result.failures).length > 0) process.exitCode = 1;
    }
    console.log(formatSummary(results));

    if (json) {
      const record = { ...setup, pinned: cores !== undefined, plan, results };
      await writeFile(json, `${JSON.stringify(record, null, 2)}\n`);
    }
  } finally {
    await cluster.stop();
  }
}

await run(readFlags(usage, parseFlags));
