import { randomInt } from 'node:crypto';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startCluster } from '../../src/testing';
import { readLists } from '../faults/audit';
import { now, prefixOf } from '../faults/writes';
import { count, readFlags } from '../flags';
import { readVersion } from '../servers';
import { table, whole } from '../table';
import { compileWorkers } from '../worker-process';
import { ClientProcess } from './client-process';
import { dealFaults } from './faults';
import { Neighbour } from './neighbour';
import { Random } from './random';
import type { Usage } from './terms';
import { auditCheckpoints, auditWrites, type Checkpoint, type Finding, findTrends } from './verdict';

const CALM_MS = 1500;
const EXAMPLES = 5;
/** The log shows what a lost primary had run, so it is never rewritten. Only processes die, so it need not be synced. */
const LOGGED = { appendonly: 'yes', appendfsync: 'no', 'auto-aof-rewrite-percentage': 0 };

const options = {
  minutes: { type: 'string', default: '10' },
  seed: { type: 'string', default: String(randomInt(1, 1_000_000)) },
  help: { type: 'boolean', short: 'h', default: false },
} as const;

const usage = `Usage: npm run bench:soak -- [flags]

      --minutes N  how long faults go on (${options.minutes.default})
      --seed N     picks the faults and the calls (a random one)`;

const { minutes, seed } = readFlags(usage, (args) => {
  const { values } = parseArgs({ args, options });
  return { ...values, minutes: count('minutes', values.minutes), seed: count('seed', values.seed) };
});

const amount = (name: string, value: number): string =>
  name === 'heap' || name === 'external' ? `${(value / 2 ** 20).toFixed(2)} MiB` : whole.format(value);
const describe = (usage: Usage): string =>
  Object.entries(usage)
    .map(([name, value]) => `${name} ${amount(name, value)}`)
    .join(', ');

await compileWorkers(['soak/client']);
await using cluster = await startCluster({ replicas: 1, config: LOGGED });
const server = await readVersion(cluster);
console.log(`Seed ${seed}; ${server} on loopback; Node ${process.version}; ${cpus()[0]?.model}.\n`);

const hasShardedChannels = !server.startsWith('Redis 6');
await using neighbour = new Neighbour(cluster, hasShardedChannels);
await using client = new ClientProcess({ seeds: cluster.seeds, seed, hasShardedChannels });
await client.started;

const ranOnLostPrimary = new Set<string>();
const checkpoints: Checkpoint[] = [];
const start = now();
for (const [fault, inflict] of dealFaults({ cluster, random: new Random(seed), ranOnLostPrimary })) {
  await neighbour.writeDuring(sleep(CALM_MS).then(inflict));
  const cache = await neighbour.findStale(client);
  const silent = await neighbour.findSilent(client);
  const usage = await client.ask('usage');
  checkpoints.push({ fault, at: now(), usage, silent, ...cache });
  const seconds = (now() - start) / 1000;
  console.log(`${seconds.toFixed(0).padStart(4)} s  ${fault.padEnd(22)} ${describe(usage)}`);
  if (seconds >= minutes * 60) break;
}

const unsettled = await client.ask('stop');
const stored = new Map([
  ...(await readLists(cluster, prefixOf('soak'))),
  ...(await readLists(cluster, prefixOf('soak-queue'))),
]);
const writes = auditWrites(client, stored, ranOnLostPrimary, checkpoints);
const findings: Finding[] = [
  ...writes.findings,
  ['unsettled calls', new Array(unsettled).fill('past its deadline')],
  ...auditCheckpoints(checkpoints),
];
const trends = findTrends(checkpoints);

const errors = (code: string): number => client.errors.filter((error) => error.code === code).length;
const totals = {
  faults: checkpoints.length,
  calls: client.calls,
  'audited writes': client.writes.flat().length,
  'items popped': client.popped.size,
  'calls ended by their signal': errors('ABORTED'),
  "calls 'unknown' after a lost connection": errors('CONNECTION_LOST'),
  'writes that a lost primary had not replicated': writes.unreplicated,
  ...Object.fromEntries(findings.map(([promise, breaches]) => [promise, breaches.length])),
};
const totalRows = Object.entries(totals).map(([name, total]) => [name, whole.format(total)]);
const trendRows = trends.map(({ name, early, late, allowed }) => [
  name,
  ...[early, late, allowed].map((value) => amount(name, value)),
]);
console.log(`\n${table(['audit', 'count'], totalRows)}\n`);
console.log(`${table(['median', 'second quarter', 'last quarter', 'rise allowed'], trendRows)}\n`);

const failures = [
  ...findings.flatMap(([promise, breaches]) => breaches.slice(0, EXAMPLES).map((it) => `${promise}: ${it}`)),
  ...trends.filter(({ early, late, allowed }) => late - early > allowed).map(({ name }) => `${name} grew`),
];
for (const failure of failures) console.log(`FAILED, ${failure}`);
if (failures.length > 0) process.exitCode = 1;
else console.log('Memory stayed flat, and the audit is clean.');
