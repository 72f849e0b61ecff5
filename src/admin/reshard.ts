import { setTimeout as sleep } from 'node:timers/promises';
import { SlotwiseError } from '../base/errors';
import { awaitAgreement } from './agreement';
import { hasRunningJob, identifyServer, migrateAtomically } from './atomic-migration';
import { balanceSlots, type Move } from './balance';
import { KeyMigration } from './key-migration';
import type { Member } from './member';
import { primariesOf, slotsOf, type Views } from './view';
import { stopIfAborted } from './wait';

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

export type Method = 'keys' | 'atomic';

export interface RunMoveOptions extends MoveOptions {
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

/** Gives `slots` to `target`, whoever owns them now. */
export async function moveSlots(
  members: readonly Member[],
  slots: readonly number[],
  target: Member,
  options: MoveOptions = {},
): Promise<void> {
  const views = await awaitAgreement(members);
  await runMoves(views, planMoves(views, slots, target), options);
}

/** Evens out the slots over the reachable primaries, empty ones included. `drained` is left with none. */
export async function rebalance(
  members: readonly Member[],
  options: MoveOptions = {},
  drained?: Member,
): Promise<void> {
  const views = await awaitAgreement(members);
  const holdings = holdingsOf(views);
  if (drained && holdings.has(drained) && holdings.size === 1) throw drained.refusal('is the only primary');
  await runMoves(
    views,
    balanceSlots(holdings, (member) => (member === drained ? 0 : 1)),
    options,
  );
}

/** Opens one slot for a key-by-key move and leaves the remaining steps to the caller. */
export async function openSlot(
  members: readonly Member[],
  slot: number,
  target: Member,
): Promise<{ source: Member; migration: KeyMigration }> {
  const views = await awaitAgreement(members);
  const [move] = planMoves(views, [slot], target);
  if (!move) throw target.refusal(`already owns slot ${slot}`);
  await requireMovable(views, [move], 'keys');
  return { source: move.from, migration: await KeyMigration.begin(move.from, target, [slot]) };
}

export function holdingsOf(views: Views): Map<Member, number[]> {
  return new Map(primariesOf(views).map((member) => [member, slotsOf(views, member)]));
}

function planMoves(views: Views, slots: readonly number[], to: Member): Move<Member>[] {
  const holdings = holdingsOf(views);
  if (!holdings.has(to)) throw to.refusal('is not a running primary, so it cannot take slots');
  const wanted = new Set(slots);
  // Each slot is struck off as its owner is found, which leaves those that have none.
  const moves = Array.from(holdings, ([from, held]) => ({
    from,
    to,
    slots: held.filter((slot) => wanted.delete(slot)),
  }));
  for (const slot of wanted) {
    const message = `No running primary owns slot ${slot}.`;
    throw new SlotwiseError('CLUSTER_STATE', message, { outcome: 'not-applied' });
  }
  return moves.filter((move) => move.from !== to && move.slots.length > 0);
}

/** Why these moves cannot be atomic, if they cannot. Replicas count, since the job is replicated to them. */
export async function findAtomicObstacle(
  views: Views,
  moves: readonly Move<Member>[],
): Promise<SlotwiseError | undefined> {
  const ids = new Set(moves.flatMap(({ from, to }) => [from.id, to.id]));
  const involved = [...views].filter(([, { self }]) => ids.has(self.primaryId ?? self.id));
  const kinds = await Promise.all(
    involved.map(async ([member]) => ({ member, ...(await identifyServer(member)) })),
  );
  const odd = kinds.find(({ name, atomicMigration }) => !atomicMigration || name !== kinds[0]?.name);
  return odd?.member.refusal(
    `runs ${odd.name} ${odd.version}, but atomic migration needs Redis 8.4 or Valkey 9, the same on every node involved`,
  );
}

export async function requireMovable(
  views: Views,
  moves: readonly Move<Member>[],
  method: Method,
): Promise<void> {
  for (const { from, to, slots } of moves) {
    const held = new Set(slotsOf(views, from));
    if (!slots.every((slot) => held.has(slot))) throw from.refusal('no longer owns the slots in the plan');
    if (!primariesOf(views).includes(to)) throw to.refusal('is no longer a running primary');
    for (const member of [from, to]) {
      const view = views.get(member);
      const open = slots.find((slot) => view?.isOpen(slot));
      if (open !== undefined) throw member.refusal(`is in the middle of moving slot ${open}`);
    }
  }
  const [obstacle] = await Promise.all([
    method === 'atomic' ? findAtomicObstacle(views, moves) : undefined,
    ...Array.from(new Set(moves.flatMap(({ from, to }) => [from, to])), async (member) => {
      if (await hasRunningJob(member)) throw member.refusal('is in the middle of an atomic migration');
    }),
  ]);
  if (obstacle) throw obstacle;
}

/** `views` must be in agreement. No slot is open between two steps, so that is where it waits and stops. */
export async function runMoves(
  views: Views,
  moves: readonly Move<Member>[],
  options: RunMoveOptions,
): Promise<void> {
  const { slotsPerSecond = Infinity, signal, onProgress } = options;
  let { method = 'keys' } = options;
  await requireMovable(views, moves, method);
  const members = [...views.keys()];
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
        await requireMovable(await awaitAgreement(members), [step], method);
        continue;
      }
      isWide = options.widens === true && performance.now() - startedAt < BRIEF_MS_PER_SLOT * size;
      moved += left.splice(0, size).length;
      onProgress?.({ moved, total });
    }
    // The target's new epoch must have spread before slots move in any other direction.
    await awaitAgreement(members);
    if (moved < total) stopIfAborted(signal);
  }
}

async function runStep(
  { from, to, slots }: Move<Member>,
  method: Method,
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
