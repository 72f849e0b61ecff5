// BullMQ's jobs a second on ioredis and on slotwise/ioredis. The clients take turns in one process.
import { parseArgs } from 'node:util';
import { type ConnectionOptions, Queue, Worker } from 'bullmq';
import { Cluster as Original } from 'ioredis';
import { parseSeed } from './clients/client';
import { median } from './figures';
import { count, HELP, ROUNDS, readFlags } from './flags';
import { chooseCores, pin } from './pinning';
import { readTotals, readVersion, Stage } from './servers';
import { table, whole } from './table';

const CONCURRENCY = 50;
const BULK = 100;

const usage = `Usage: npm run bench:bullmq -- [flags]

  -r, --rounds N  timed rounds for each client (5)
  -j, --jobs N    jobs in a round (5000)`;

const { rounds, jobs } = readFlags(usage, (args) => {
  const options = {
    ...ROUNDS,
    jobs: { type: 'string', short: 'j', default: '5000' },
    ...HELP,
  } as const;
  const { values } = parseArgs({ args, options });
  return { ...values, rounds: count('rounds', values.rounds), jobs: count('jobs', values.jobs) };
});

/** Adds the jobs while a worker takes them, and resolves once each has completed. */
async function workOff(queue: Queue, worker: Worker): Promise<void> {
  const seen = new Set<number>();
  const done = new Promise<void>((resolve, reject) => {
    worker.removeAllListeners('completed').on('completed', ({ data: { n } }) => {
      if (seen.has(n)) reject(new Error(`Job ${n} ran twice`));
      if (seen.add(n).size === jobs) resolve();
    });
  });
  for (let first = 0; first < jobs; first += BULK) {
    const length = Math.min(BULK, jobs - first);
    await queue.addBulk(Array.from({ length }, (_, i) => ({ name: 'job', data: { n: first + i } })));
  }
  await done;
}

// The built package, because tsx would slow the source.
const built = new URL('../dist/ioredis.js', import.meta.url).href;
const { Cluster }: typeof import('slotwise/ioredis') = await import(built);

const cores = chooseCores();
const stage = new Stage(cores?.servers);
const { cluster } = await stage.serversFor({});
if (cores) pin(process.pid, cores.client);
const seeds = cluster.seeds.map(parseSeed);
const entrants = Object.entries({
  'slotwise/ioredis': new Cluster(seeds),
  ioredis: new Original(seeds),
  'ioredis, auto-pipelining': new Original(seeds, { enableAutoPipelining: true }),
}).map(([name, redis], i) => {
  const options = { connection: redis as ConnectionOptions, prefix: `{bench}:${i}` };
  const queue = new Queue('jobs', { ...options, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker('jobs', async () => {}, { ...options, concurrency: CONCURRENCY });
  return { name, redis, queue, worker, rates: [] as number[], clientUs: 0, serverUs: 0 };
});

for (const { queue, worker } of entrants) await workOff(queue, worker);
for (let round = 0; round < rounds; round++) {
  for (const entrant of round % 2 ? entrants.toReversed() : entrants) {
    const [servers, cpu, start] = [await readTotals(cluster), process.cpuUsage(), performance.now()];
    await workOff(entrant.queue, entrant.worker);
    entrant.rates.push((jobs * 1000) / (performance.now() - start));
    const { user, system } = process.cpuUsage(cpu);
    entrant.clientUs += user + system;
    entrant.serverUs += (await readTotals(cluster)).cpuUs - servers.cpuUs;
  }
}

console.log(`${await readVersion(cluster)}; the median rate of ${rounds} rounds of ${jobs} jobs.\n`);
const rows = entrants.map(({ name, rates, clientUs, serverUs }) => {
  return [name, ...[median(rates), clientUs / rounds / jobs, serverUs / rounds / jobs].map(whole.format)];
});
console.log(table(['client', 'jobs/s', 'client µs/job', 'server µs/job'], rows));

for (const { worker, queue, redis } of entrants) {
  await worker.close();
  await queue.close();
  redis.disconnect();
}
await stage.stop();
