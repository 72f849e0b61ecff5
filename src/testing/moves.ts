import { awaitAgreement } from '../admin/agreement';
import { balanceSlots, type Move } from '../admin/balance';
import { KeyMigration } from '../admin/key-migration';
import type { Member } from '../admin/member';
import { type MoveOptions, requireMovable, runMoves } from '../admin/reshard';
import { holdingsOf, type Views } from '../admin/view';
import { SlotwiseError } from '../base/errors';

/** Gives `slots` to `target`, whoever owns them now. */
export async function moveSlots(
  members: readonly Member[],
  slots: readonly number[],
  target: Member,
  options: MoveOptions = {},
): Promise<void> {
  const views = await awaitAgreement(members);
  await runMoves(views, movesTo(views, slots, target), options);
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
  const [move] = movesTo(views, [slot], target);
  if (!move) throw target.refusal(`already owns slot ${slot}`);
  await requireMovable(views, [move], 'keys');
  return { source: move.from, migration: await KeyMigration.begin(move.from, target, [slot]) };
}

function movesTo(views: Views, slots: readonly number[], to: Member): Move<Member>[] {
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
