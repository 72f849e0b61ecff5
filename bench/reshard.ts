// Times `slotwise reshard` against `redis-cli --cluster reshard`, as whole commands, beside a client.
import { execFile } from 'node:child_process';
import { cpus, loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs, promisify } from 'node:util';
import { Cluster } from '../src';
import { Admin } from '../src/admin';
import { startCluster, type TestNode } from '../src/testing';
import { median, quantile } from './figures';
import { count, HELP, ROUNDS, readFlags } from './flags';
import { table, whole } from './table';
import { programPaths } from './worker-process';

const KEYS = 300_000;
const SLOTS = 1000;
const VALUE = 'x'.repeat(100);
const CALL_GAP_MS = 1;

const usage = `Usage: npm run bench:reshard -- [flags]

  -r, --rounds N  trials for each command (5)`;

const { rounds } = readFlags(usage, (args) => {
  const { values } = parseArgs({ args, options: { ...ROUNDS, ...HELP } });
  return { ...values, rounds: count('rounds', values.rounds) };
});

const paths = programPaths();

const COMMANDS: Record<string, (from: TestNode, to: TestNode) => string[]> = {
  'redis-cli': (from, to) => [
    paths['redis-cli'],
    ...['--cluster', 'reshard', from.address, '--cluster-from', from.id, '--cluster-to', to.id],
    ...['--cluster-slots', `${SLOTS}`, '--cluster-pipeline', '100', '--cluster-yes'],
  ],
  slotwise: (from, to) => [
    process.execPath,
    paths.slotwise,
    ...['reshard', from.address, '--from', from.id, '--to', to.id, '--slots', `${SLOTS}`, '--yes'],
  ],
};

/** Calls leave on a schedule and not after the last reply, so a stall counts against every call that it delays. */
async function latenciesDuring(redis: Cluster, work: Promise<unknown>): Promise<number[]> {
  const calls: Promise<number>[] = [];
  const timer = setInterval(() => {
    const key = `key:${(calls.length * 7919) % KEYS}`;
    const sentAt = performance.now();
    const call = calls.length % 2 === 0 ? redis.get(key) : redis.set(key, VALUE);
    calls.push(call.then(() => performance.now() - sentAt));
  }, CALL_GAP_MS);
  await work.finally(() => clearInterval(timer));
  return Promise.all(calls);
}

/** Each trial has a new cluster, so that both tools move the same slots and keys. */
async function trial(command: (from: TestNode, to: TestNode) => string[]) {
  const cluster = await startCluster({ nodeTimeoutMs: 15_000, config: { 'repl-diskless-sync-delay': 5 } });
  const redis = new Cluster(cluster.seeds);
  const admin = new Admin(cluster.seeds);
  try {
    for (let first = 0; first < KEYS; first += 10_000)
      await redis.mset(new Map(Array.from({ length: 10_000 }, (_, i) => [`key:${first + i}`, VALUE])));
    const [from, to] = cluster.nodes as [TestNode, TestNode];
    const slotsOfTarget = async (): Promise<number> =>
      (await admin.check()).shards.find(({ id }) => id === to.id)?.slots ?? 0;
    const before = await slotsOfTarget();
    const idle = await latenciesDuring(redis, sleep(300));

    const [program = '', ...args] = command(from, to);
    const startedAt = performance.now();
    const ended = promisify(execFile)(program, args).then(() => performance.now() - startedAt);
    const latencies = await latenciesDuring(redis, ended);
    if ((await slotsOfTarget()) !== before + SLOTS) throw new Error(`${program} did not move the slots.`);
    const keys = Array.from({ length: KEYS }, (_, i) => `key:${i}`);
    if ((await redis.exists(keys)) !== KEYS) throw new Error(`${program} lost keys.`);
    return { ms: await ended, latencies, idle, server: cluster.server };
  } finally {
    await Promise.all([redis.close(), admin.close()]);
    await cluster.stop();
  }
}

const tools = Object.entries(COMMANDS).map(([name, command]) => ({
  name,
  command,
  trials: [] as Awaited<ReturnType<typeof trial>>[],
}));
for (let round = 0; round < rounds; round++)
  for (const { command, trials } of tools) trials.push(await trial(command));

const medians = tools.map(({ trials }) => median(trials.map(({ ms }) => ms)));
const rows = tools.map(({ name, trials }, i) => {
  const times = trials.map(({ ms }) => ms);
  const latencies = trials.flatMap((each) => each.latencies);
  return [
    name,
    whole.format(medians[i] as number),
    `${whole.format(Math.min(...times))} to ${whole.format(Math.max(...times))}`,
    `${((medians[0] as number) / (medians[i] as number)).toFixed(1)}×`,
    ...[
      quantile(latencies, 0.99),
      Math.max(...latencies),
      quantile(
        trials.flatMap(({ idle }) => idle),
        0.99,
      ),
    ].map((ms) => ms.toFixed(1)),
  ];
});
const server = tools[0]?.trials[0]?.server;
console.log(
  `${server?.name} ${server?.version}: ${whole.format(SLOTS)} slots, ${whole.format(KEYS)} keys, ${rounds} rounds.`,
);
console.log(
  `${cpus().length} × ${cpus()[0]?.model}, load average ${loadavg()[0]?.toFixed(1)}, Node ${process.version}.\n`,
);
console.log(
  table(['Command', 'Median ms', 'Range', 'Speed', 'Client p99 ms', 'Worst ms', 'p99 before'], rows),
);
