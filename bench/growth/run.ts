import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { startCluster } from '../../src/testing';
import { readFlags } from '../flags';
import { readVersion } from '../servers';
import { table, whole } from '../table';
import { compileWorkers, endOf, startWorker } from '../worker-process';
import { type Case, cases } from './cases';
import type { Assignment, Cost, Request } from './probe';
import { Simulation } from './simulation';

/** Ten times the work may cost this many times as much. Collecting a larger heap costs more for each byte. */
const MOST_GROWTH = 20;
/** A smaller cost counts as this much: it is noise, or fits in the young generation and is never collected. */
const LEAST: Cost = { cpuMs: 5, peakBytes: 2 ** 20 };
/** Noise only adds, so a case that is over is measured again, and each size keeps its lowest. */
const ATTEMPTS = 3;
const FRAGMENTED_NODES = 3;

const usage = `Usage: npm run bench:growth -- [flags]

  -o, --only TEXT  the cases whose name contains TEXT`;

const { names } = readFlags(usage, (args) => {
  const options = {
    only: { type: 'string', short: 'o', default: '' },
    help: { type: 'boolean', short: 'h', default: false },
  } as const;
  const { only, help } = parseArgs({ args, options }).values;
  const names = Object.keys(cases).filter((name) => name.includes(only));
  if (names.length === 0) throw new Error(`No case has ${JSON.stringify(only)} in its name`);
  return { names, help };
});

await compileWorkers(['growth/probe']);
await using cluster = await startCluster({ nodeTimeoutMs: 15_000 });

async function measure(assignment: Assignment): Promise<Cost> {
  const { simulates } = cases[assignment.name] as Case;
  let simulation: Simulation | undefined;
  async function stage(size: number): Promise<string[]> {
    await simulation?.stop();
    await Promise.all(cluster.nodes.map((node) => node.call('FLUSHALL')));
    if (simulates)
      simulation = await new Simulation(simulates === 'nodes' ? size : FRAGMENTED_NODES, size).start();
    return (simulation ?? cluster).seeds;
  }

  const child = startWorker('growth/probe', assignment, ['inherit', 'inherit']);
  const ended = endOf(child);
  try {
    return await new Promise<Cost>((resolve, reject) => {
      ended.then((reason) => reject(new Error(`${assignment.name} at ${assignment.size}: ${reason}`)));
      child.on('message', async (request: Request) => {
        if ('cost' in request) return resolve(request.cost);
        child.send({
          answer: await ('stage' in request ? stage(request.stage) : simulation?.obey(request.order)),
        });
      });
    });
  } finally {
    child.kill('SIGKILL');
    await Promise.all([ended, simulation?.stop()]);
  }
}

interface Growth {
  readonly usual: number;
  readonly large: number;
  readonly ratio: number;
}

async function compare(name: string): Promise<{ cpu: Growth; memory: Growth; isLinear: boolean }> {
  const [usualSize, largeSize] = (cases[name] as Case).sizes;
  const usuals: Cost[] = [];
  const larges: Cost[] = [];
  function growthOf(field: keyof Cost): Growth {
    const lowest = (costs: Cost[]): number => Math.min(...costs.map((cost) => cost[field]));
    const [usual, large] = [lowest(usuals), lowest(larges)];
    return { usual, large, ratio: large / Math.max(usual, LEAST[field]) };
  }
  for (;;) {
    usuals.push(await measure({ name, size: usualSize }));
    larges.push(await measure({ name, size: largeSize }));
    const [cpu, memory] = [growthOf('cpuMs'), growthOf('peakBytes')];
    const isLinear = Math.max(cpu.ratio, memory.ratio) <= MOST_GROWTH;
    if (isLinear || usuals.length === ATTEMPTS) return { cpu, memory, isLinear };
  }
}

const cells = ({ usual, large, ratio }: Growth, unit: number): string[] => [
  `${whole.format(usual / unit)} → ${whole.format(large / unit)}`,
  `${ratio.toFixed(1)}×`,
];

const rows: string[][] = [];
const misses: string[] = [];
for (const name of names) {
  const { cpu, memory, isLinear } = await compare(name);
  const row = [
    name,
    whole.format((cases[name] as Case).sizes[1]),
    ...cells(cpu, 1),
    ...cells(memory, 2 ** 20),
  ];
  console.error(row.join('  '));
  rows.push(row);
  if (!isLinear) misses.push(name);
}

console.log(`\n${await readVersion(cluster)} on loopback; Node ${process.version}; ${cpus()[0]?.model}.\n`);
console.log(`${table(['Case', 'Large size', 'CPU, ms', 'Growth', 'Peak, MiB', 'Growth'], rows)}\n`);
for (const name of misses) console.log(`MISSED: ${name} grew more than ${MOST_GROWTH} times.`);
if (misses.length > 0) process.exitCode = 1;
else console.log(`At ten times the size, nothing cost more than ${MOST_GROWTH} times as much.`);
