import { SlotwiseError } from '../base/errors';
import type { Reply } from '../protocol/replies';
import type { Member } from './member';
import { type SlotRange, toRanges } from './slot-ranges';
import { type Obstacle, waitFor } from './wait';

export interface ServerKind {
  name: 'redis' | 'valkey';
  version: string;
  /** Whether it can move slots atomically: Redis from 8.4, Valkey from 9. */
  atomicMigration: boolean;
}

export async function identifyServer(member: Member): Promise<ServerKind> {
  // Valkey reports a redis_version too, frozen at 7.2.4.
  const { valkey_version: valkey, redis_version: redis = '' } = await member.fields('INFO', 'server');
  const name = valkey ? 'valkey' : 'redis';
  const version = valkey ?? redis;
  const atomicMigration = version.localeCompare(DIALECTS[name].since, 'en', { numeric: true }) >= 0;
  return { name, version, atomicMigration };
}

type Job = Record<string, Reply | undefined>;

interface Dialect {
  since: string;
  /** Starts the job, and gives a way to read its status. */
  start(source: Member, target: Member, ranges: SlotRange[]): Promise<() => Promise<Job | undefined>>;
  succeeded: string;
  cancelled: string;
  /** The state of a job that went wrong and changed nothing. Redis has none: it retries by itself. */
  failed?: string;
  /** The field of a job's status that holds the reason for a failure. */
  reason: string;
}

const DIALECTS: Record<ServerKind['name'], Dialect> = {
  redis: {
    since: '8.4',
    async start(_source, target, ranges) {
      const id = String(await target.call('CLUSTER', 'MIGRATION', 'IMPORT', ...ranges.flat()));
      return async () => (await readJobs(target, 'MIGRATION', 'STATUS', 'ID', id))[0];
    },
    succeeded: 'completed',
    cancelled: 'canceled',
    reason: 'last_error',
  },
  valkey: {
    since: '9',
    async start(source, target, ranges) {
      // MIGRATESLOTS does not name its job, so it is the one that was not there before.
      const earlier = new Set((await readJobs(source, 'GETSLOTMIGRATIONS')).map(({ name }) => name));
      await source.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', ...ranges.flat(), 'NODE', target.id);
      return async () => (await readJobs(source, 'GETSLOTMIGRATIONS')).find(({ name }) => !earlier.has(name));
    },
    succeeded: 'success',
    cancelled: 'cancelled',
    failed: 'failed',
    reason: 'message',
  },
};

/** Redis refuses a job with 1,024 ranges or more. */
const RANGES_PER_JOB = 1000;
const JOB_ATTEMPTS = 10;
const JOB_TIMEOUT_MS = 600_000;

/** Has the servers copy the slots in the background and switch owner in one step. Clients see no `ASK`. */
export async function migrateAtomically(
  source: Member,
  target: Member,
  slots: readonly number[],
): Promise<void> {
  const dialect = DIALECTS[(await identifyServer(source)).name];
  const ranges = toRanges(slots);
  while (ranges.length > 0) await runJob(dialect, source, target, ranges.splice(0, RANGES_PER_JOB));
}

async function runJob(dialect: Dialect, source: Member, target: Member, ranges: SlotRange[]): Promise<void> {
  let readJob = await dialect.start(source, target, ranges);
  let attempts = 1;
  const check = async (): Promise<Obstacle> => {
    const job = await readJob();
    if (job?.state === dialect.succeeded) return undefined;
    const status = job ? `${job.state} ${job[dialect.reason] ?? ''}`.trim() : 'forgotten';
    const failed = job?.state === dialect.failed;
    if (!job || job.state === dialect.cancelled || (failed && attempts++ === JOB_ATTEMPTS)) {
      const message = `The migration from ${source} to ${target} ended as: ${status}.`;
      throw new SlotwiseError('MIGRATION_FAILED', message, { outcome: 'unknown', node: String(source) });
    }
    if (failed) readJob = await dialect.start(source, target, ranges);
    return `its state is: ${status}`;
  };
  await waitFor(`the migration from ${source} to ${target}`, check, JOB_TIMEOUT_MS);
}

async function readJobs(member: Member, ...subcommand: string[]): Promise<Job[]> {
  const jobs = (await member.call('CLUSTER', ...subcommand)) as Reply[][];
  return jobs.map((pairs) =>
    Object.fromEntries(pairs.flatMap((name, i) => (i % 2 === 0 ? [[name, pairs[i + 1]]] : []))),
  );
}
