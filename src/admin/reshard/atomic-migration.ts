import { SlotwiseError } from '../../base/errors';
import type { Reply } from '../../protocol/reader';
import type { AdminNode } from '../cluster/admin-node';
import { type Obstacle, stopIfAborted, waitFor } from '../cluster/poll';
import { identifyServer, type ServerKind } from '../cluster/server-kind';
import { type SlotRange, toRanges } from '../cluster/slot-ranges';

type Job = Record<string, Reply | undefined>;

interface Dialect {
  /** Starts the job, and gives a way to read its status. */
  start(source: AdminNode, target: AdminNode, ranges: SlotRange[]): Promise<() => Promise<Job | undefined>>;
  /** The `CLUSTER` subcommands that list a node's jobs, and cancel them. */
  list: string[];
  cancel: string[];
  succeeded: string;
  cancelled: string;
  /** The state of a job that went wrong and changed nothing. Redis has none: it retries by itself. */
  failed?: string;
  /** The field of a job's status that holds the reason for a failure. */
  reason: string;
}

const DIALECTS: Record<ServerKind['name'], Dialect> = {
  redis: {
    async start(_source, target, ranges) {
      const id = String(await target.call('CLUSTER', 'MIGRATION', 'IMPORT', ...ranges.flat()));
      return async () => (await readJobs(target, 'MIGRATION', 'STATUS', 'ID', id))[0];
    },
    list: ['MIGRATION', 'STATUS', 'ALL'],
    cancel: ['MIGRATION', 'CANCEL', 'ALL'],
    succeeded: 'completed',
    cancelled: 'canceled',
    reason: 'last_error',
  },
  valkey: {
    async start(source, target, ranges) {
      // MIGRATESLOTS does not name its job, so it is the one that was not there before.
      const earlier = new Set((await readJobs(source, 'GETSLOTMIGRATIONS')).map(({ name }) => name));
      await source.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', ...ranges.flat(), 'NODE', target.id);
      return async () => (await readJobs(source, 'GETSLOTMIGRATIONS')).find(({ name }) => !earlier.has(name));
    },
    list: ['GETSLOTMIGRATIONS'],
    cancel: ['CANCELSLOTMIGRATIONS'],
    succeeded: 'success',
    cancelled: 'cancelled',
    failed: 'failed',
    reason: 'message',
  },
};

/** Redis refuses a job with 1,024 ranges or more. */
const RANGES_PER_JOB = 1000;
const JOB_ATTEMPTS = 10;
const JOB_POLL_MS = 5;

/**
 * Has the servers copy the slots in the background and switch owner in one step. Clients see no `ASK`.
 * A job has no deadline, since it takes as long as its data does; `signal` cancels it.
 */
export async function migrateAtomically(
  source: AdminNode,
  target: AdminNode,
  slots: readonly number[],
  signal?: AbortSignal,
): Promise<void> {
  const dialect = DIALECTS[(await identifyServer(source)).name];
  const ranges = toRanges(slots);
  while (ranges.length > 0) await runJob(dialect, source, target, ranges.splice(0, RANGES_PER_JOB), signal);
}

async function runJob(
  dialect: Dialect,
  source: AdminNode,
  target: AdminNode,
  ranges: SlotRange[],
  signal: AbortSignal | undefined,
): Promise<void> {
  let readJob = await dialect.start(source, target, ranges);
  let attempts = 1;
  const check = async (): Promise<Obstacle> => {
    const job = await readJob();
    if (job?.state === dialect.succeeded) return undefined;
    const status = job ? `${job.state} ${job[dialect.reason] ?? ''}`.trim() : 'forgotten';
    const failed = job?.state === dialect.failed;
    const exhausted = (failed && attempts++ === JOB_ATTEMPTS) || Number(job?.retries) >= JOB_ATTEMPTS;
    if (!job || job.state === dialect.cancelled || exhausted || signal?.aborted) {
      await cancelJobs([target, source]);
      stopIfAborted(signal);
      const message = `The atomic migration from ${source} to ${target} ended as: ${status}.`;
      throw new SlotwiseError('MIGRATION_FAILED', message, { outcome: 'unknown', node: String(source) });
    }
    if (failed) readJob = await dialect.start(source, target, ranges);
    return `its state is: ${status}`;
  };
  await waitFor(`the migration from ${source} to ${target}`, check, Infinity, JOB_POLL_MS);
}

/** Those that take part in an atomic migration that has not ended. */
export async function withRunningJobs(nodes: readonly AdminNode[]): Promise<AdminNode[]> {
  const running = await Promise.all(nodes.map(hasRunningJob));
  return nodes.filter((_, i) => running[i]);
}

async function hasRunningJob(node: AdminNode): Promise<boolean> {
  const { name, atomicMigration } = await identifyServer(node);
  if (!atomicMigration) return false;
  const { list, succeeded, cancelled, failed } = DIALECTS[name];
  // On Redis a failure ends the source's side of a job, while the target's side tries again.
  const hasEnded = ({ state, operation }: Job): boolean =>
    [succeeded, cancelled, failed].includes(String(state)) || (state === 'failed' && operation === 'migrate');
  return !(await readJobs(node, ...list)).every(hasEnded);
}

/** A cancelled job leaves its slots, whole, with the source. One that is past its handover completes. */
export async function cancelJobs(nodes: readonly AdminNode[]): Promise<void> {
  await waitFor('atomic migrations to end', async () => {
    let obstacle: Obstacle;
    for (const node of nodes) {
      if (!(await hasRunningJob(node))) continue;
      obstacle = `${node} still runs one`;
      const { cancel } = DIALECTS[(await identifyServer(node)).name];
      // Valkey refuses on the importing side, and once the job has ended.
      await node.call('CLUSTER', ...cancel).catch((error: SlotwiseError) => {
        if (error.code !== 'ERR') throw error;
      });
    }
    return obstacle;
  });
}

async function readJobs(node: AdminNode, ...subcommand: string[]): Promise<Job[]> {
  const jobs = (await node.call('CLUSTER', ...subcommand)) as Reply[][];
  return jobs.map((pairs) =>
    Object.fromEntries(pairs.flatMap((name, i) => (i % 2 === 0 ? [[name, pairs[i + 1]]] : []))),
  );
}
