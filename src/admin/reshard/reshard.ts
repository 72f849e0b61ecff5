import { setTimeout as sleep } from 'node:timers/promises';
import type { SlotwiseError } from '../../base/errors';
import type { AdminNode } from '../cluster/admin-node';
import { awaitAgreement } from '../cluster/agreement';
import { type NodeLists, primariesOf, slotsOf } from '../cluster/node-lists';
import { stopIfAborted } from '../cluster/poll';
import { identifyServer } from '../cluster/server-kind';
import { migrateAtomically, withRunningJobs } from './atomic-migration';
import type { Move } from './balance';
import { KeyMigration } from './key-migration';

export interface MoveProgress {
  /** Slots that have reached their new owner. */
  moved: number;
  total: number;
}

export interface MoveOptions {
  /** Key by key (the default), or by the atomic migration of Redis 8.4 and Valkey 9. */
  method?: 'keys' | 'atomic' | undefined;
  /** A pause in each step. Key by key, the step's slots spend it answering `ASK`. */
  pauseMs?: number | undefined;
  /** How many slots move together: 64 key by key, 1,024 atomically. */
  slotsPerStep?: number | undefined;
  /** Called after each step. */
  onProgress?: ((progress: MoveProgress) => void) | undefined;
}

type MigrationMethod = 'keys' | 'atomic';

interface RunMoveOptions extends MoveOptions {
  /** Whether to go on key by key if the servers cannot complete an atomic migration. */
  fallsBack?: boolean | undefined;
  /** Whether more slots move together, key by key, for as long as the steps stay brief. */
  widens?: boolean | undefined;
  slotsPerSecond?: number | undefined;
  migrateTimeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

const SLOTS_PER_STEP = { keys: 64, atomic: 1024 };
/** Each step has the nodes rewrite their configuration files, so few steps are quicker than many. */
const WIDE_STEP = 256;
const BRIEF_MS_PER_SLOT = 1;

/** Why these moves cannot be atomic, if they cannot. Replicas count, since the job is replicated to them. */
export async function findAtomicObstacle(
  nodeLists: NodeLists,
  moves: readonly Move<AdminNode>[],
): Promise<SlotwiseError | undefined> {
  const ids = new Set(moves.flatMap(({ from, to }) => [from.id, to.id]));
  const involved = [...nodeLists].filter(([, { self }]) => ids.has(self.primaryId ?? self.id));
  const kinds = await Promise.all(
    involved.map(async ([node]) => ({ node, ...(await identifyServer(node)) })),
  );
  const odd = kinds.find(({ name, atomicMigration }) => !atomicMigration || name !== kinds[0]?.name);
  return odd?.node.refusal(
    `runs ${odd.name} ${odd.version}, but atomic migration needs Redis 8.4 or Valkey 9, the same on every node involved`,
  );
}

export async function requireMovable(
  nodeLists: NodeLists,
  moves: readonly Move<AdminNode>[],
  method: MigrationMethod,
): Promise<void> {
  for (const { from, to, slots } of moves) {
    const held = new Set(slotsOf(nodeLists, from));
    if (!slots.every((slot) => held.has(slot))) throw from.refusal('no longer owns the slots in the plan');
    if (!primariesOf(nodeLists).includes(to)) throw to.refusal('is no longer a running primary');
    for (const node of [from, to]) {
      const nodeList = nodeLists.get(node);
      const open = slots.find((slot) => nodeList?.isOpen(slot));
      if (open !== undefined) throw node.refusal(`is in the middle of moving slot ${open}`);
    }
  }
  const [obstacle, [busy]] = await Promise.all([
    method === 'atomic' ? findAtomicObstacle(nodeLists, moves) : undefined,
    withRunningJobs([...new Set(moves.flatMap(({ from, to }) => [from, to]))]),
  ]);
  if (busy) throw busy.refusal('is in the middle of an atomic migration');
  if (obstacle) throw obstacle;
}

/** `nodeLists` must be in agreement. No slot is open between two steps, so that is where it waits and stops. */
export async function runMoves(
  nodeLists: NodeLists,
  moves: readonly Move<AdminNode>[],
  options: RunMoveOptions,
): Promise<void> {
  const { slotsPerSecond = Infinity, signal, onProgress } = options;
  let { method = 'keys' } = options;
  await requireMovable(nodeLists, moves, method);
  const nodes = [...nodeLists.keys()];
  const total = moves.reduce((sum, { slots }) => sum + slots.length, 0);
  let moved = 0;
  let nextStepAt = 0;
  let isWide = false;

  for (const { from, to, slots } of moves) {
    const left = [...slots];
    while (left.length > 0 && !signal?.aborted) {
      const earlyMs = nextStepAt - performance.now();
      if (earlyMs > 0 && (await sleep(earlyMs, false, { signal }).catch(() => true))) break;
      const most: number = isWide && method === 'keys' ? WIDE_STEP : SLOTS_PER_STEP[method];
      const size: number = options.slotsPerStep ?? Math.min(most, Math.ceil(slotsPerSecond / 4));
      const step = { from, to, slots: left.slice(0, size) };
      const startedAt = performance.now();
      nextStepAt = startedAt + (1000 * step.slots.length) / slotsPerSecond;
      try {
        await runStep(step, method, options);
      } catch (error) {
        if (!options.fallsBack || (error as SlotwiseError).code !== 'MIGRATION_FAILED') throw error;
        method = 'keys';
        await requireMovable(await awaitAgreement(nodes), [step], method);
        continue;
      }
      isWide = options.widens === true && performance.now() - startedAt < BRIEF_MS_PER_SLOT * size;
      moved += left.splice(0, size).length;
      onProgress?.({ moved, total });
    }
    // The target's new epoch must have spread before slots move in any other direction.
    await awaitAgreement(nodes);
    if (moved < total) stopIfAborted(signal);
  }
}

async function runStep(
  { from, to, slots }: Move<AdminNode>,
  method: MigrationMethod,
  options: RunMoveOptions,
): Promise<void> {
  const { pauseMs, migrateTimeoutMs, signal } = options;
  if (method === 'atomic') {
    if (pauseMs) await sleep(pauseMs);
    return migrateAtomically(from, to, slots, signal);
  }
  const migration = await KeyMigration.begin(from, to, slots, { timeoutMs: migrateTimeoutMs });
  await migration.moveAllKeys();
  if (pauseMs) await sleep(pauseMs);
  await migration.finish();
}
