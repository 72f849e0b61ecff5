import type { AdminNode } from '../admin/cluster/admin-node';
import { awaitAgreement } from '../admin/cluster/agreement';
import { holdingsOf, type NodeLists } from '../admin/cluster/node-lists';
import { balanceSlots, type Move } from '../admin/reshard/balance';
import { KeyMigration } from '../admin/reshard/key-migration';
import { type MoveOptions, requireMovable, runMoves } from '../admin/reshard/reshard';
import { SlotwiseError } from '../base/errors';

/** Gives `slots` to `target`, whoever owns them now. */
export async function moveSlots(
  adminNodes: readonly AdminNode[],
  slots: readonly number[],
  target: AdminNode,
  options: MoveOptions = {},
): Promise<void> {
  const nodeLists = await awaitAgreement(adminNodes);
  await runMoves(nodeLists, movesTo(nodeLists, slots, target), options);
}

/** Evens out the slots over the reachable primaries, empty ones included. `drained` is left with none. */
export async function rebalance(
  adminNodes: readonly AdminNode[],
  options: MoveOptions = {},
  drained?: AdminNode,
): Promise<void> {
  const nodeLists = await awaitAgreement(adminNodes);
  const holdings = holdingsOf(nodeLists);
  if (drained && holdings.has(drained) && holdings.size === 1) throw drained.refusal('is the only primary');
  await runMoves(
    nodeLists,
    balanceSlots(holdings, (adminNode) => (adminNode === drained ? 0 : 1)),
    options,
  );
}

/** Opens one slot for a key-by-key move and leaves the remaining steps to the caller. */
export async function openSlot(
  adminNodes: readonly AdminNode[],
  slot: number,
  target: AdminNode,
): Promise<{ source: AdminNode; migration: KeyMigration }> {
  const nodeLists = await awaitAgreement(adminNodes);
  const [move] = movesTo(nodeLists, [slot], target);
  if (!move) throw target.refusal(`already owns slot ${slot}`);
  await requireMovable(nodeLists, [move], 'keys');
  return { source: move.from, migration: await KeyMigration.begin(move.from, target, [slot]) };
}

function movesTo(nodeLists: NodeLists, slots: readonly number[], to: AdminNode): Move<AdminNode>[] {
  const holdings = holdingsOf(nodeLists);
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
