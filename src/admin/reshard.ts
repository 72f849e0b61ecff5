import { setTimeout as sleep } from 'node:timers/promises';
import { SlotwiseError } from '../base/errors';
import { awaitAgreement } from './agreement';
import { identifyServer, migrateAtomically } from './atomic-migration';
import { KeyMigration } from './key-migration';
import type { Member } from './member';
import { type Move, planRebalance } from './plan';
import { toSlots } from './slot-ranges';
import type { Views } from './view';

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

const SLOTS_PER_STEP = { keys: 64, atomic: 1024 };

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
  await runMoves(views, planRebalance(holdings, drained), options);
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
  await requireMovable(views, move, 'keys');
  return { source: move.from, migration: await KeyMigration.begin(move.from, target, [slot]) };
}

function holdingsOf(views: Views): Map<Member, number[]> {
  const primaries = [...views].filter(([, { self }]) => !self.primaryId);
  return new Map(primaries.map(([member, { self }]) => [member, toSlots(self.ranges)]));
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

async function requireMovable(
  views: Views,
  { from, to, slots }: Move<Member>,
  method: string,
): Promise<void> {
  for (const member of [from, to]) {
    const open = slots.find((slot) => views.get(member)?.isOpen(slot));
    if (open !== undefined) throw member.refusal(`is in the middle of moving slot ${open}`);
    if (method !== 'atomic') continue;
    const { name, version, atomicMigration } = await identifyServer(member);
    if (!atomicMigration)
      throw member.refusal(`runs ${name} ${version}, but atomic migration needs Redis 8.4 or Valkey 9`);
  }
}

async function runMoves(views: Views, moves: Move<Member>[], options: MoveOptions): Promise<void> {
  const { method = 'keys', pauseMs, slotsPerStep = SLOTS_PER_STEP[method], onProgress } = options;
  for (const move of moves) await requireMovable(views, move, method);
  const pause = async (): Promise<void> => (pauseMs ? sleep(pauseMs) : undefined);
  const total = moves.reduce((sum, { slots }) => sum + slots.length, 0);
  let moved = 0;

  for (const { from, to, slots } of moves) {
    for (let i = 0; i < slots.length; i += slotsPerStep) {
      const step = slots.slice(i, i + slotsPerStep);
      if (method === 'atomic') {
        await pause();
        await migrateAtomically(from, to, step);
      } else {
        const migration = await KeyMigration.begin(from, to, step);
        await migration.moveAllKeys();
        await pause();
        await migration.finish();
      }
      moved += step.length;
      onProgress?.({ moved, total });
    }
    // The target's new epoch must have spread before slots move in any other direction.
    await awaitAgreement([...views.keys()]);
  }
}
