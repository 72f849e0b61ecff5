import { invalidArgument } from '../../base/errors';
import type { AdminNode } from '../cluster/admin-node';
import { awaitAgreement } from '../cluster/agreement';
import { nameOf } from '../cluster/discovery';
import { countInSlot, estimateBytes, measureSlots } from '../cluster/keyspace';
import { holdingsOf, type NodeLists, slotsOf } from '../cluster/node-lists';
import { countSlots, describeSlots, toRanges } from '../cluster/slot-ranges';
import type { MoveSettings, RebalanceOptions } from '../options';
import { makePlan, type Plan, stableNodeLists } from '../plan';
import { findForeignKeys } from '../repair/strays';
import { apportion, balanceLoad, balanceSlots, type Move, sum } from './balance';
import { findAtomicObstacle, runMoves } from './reshard';

/** Takes the slots from the sources in proportion to what each holds. */
export async function planReshard(
  nodes: readonly AdminNode[],
  { from, to, count }: { from: readonly AdminNode[] | 'all'; to: AdminNode; count: number },
  settings: MoveSettings,
): Promise<Plan> {
  const nodeLists = await stableNodeLists(nodes);
  const holdings = holdingsOf(nodeLists);
  const sources = from === 'all' ? [...holdings.keys()].filter((node) => node !== to) : [...new Set(from)];
  requirePrimaries(holdings, [...sources, to]);
  if (sources.includes(to)) throw invalidArgument(`${to} cannot be both a source and the target.`);
  const held = sources.map((node) => slotsOf(nodeLists, node));
  const sizes = held.map(({ length }) => length);
  if (count > sum(sizes))
    throw invalidArgument(`The sources hold ${sum(sizes)} slots, so ${count} cannot move.`);
  const shares = apportion(count, sizes);
  const moves = sources.map((source, i) => ({ from: source, to, slots: held[i]?.slice(0, shares[i]) ?? [] }));
  return planMoves(
    nodeLists,
    moves.filter(({ slots }) => slots.length > 0),
    settings,
  );
}

export async function planRebalance(
  nodes: readonly AdminNode[],
  weights: ReadonlyMap<AdminNode, number>,
  { by = 'slots', ...settings }: Omit<RebalanceOptions, 'weights'>,
): Promise<Plan> {
  const nodeLists = await stableNodeLists(nodes);
  const holdings = holdingsOf(nodeLists);
  requirePrimaries(holdings, [...weights.keys()]);
  const weightOf = (node: AdminNode): number => weights.get(node) ?? 1;
  if (![...holdings.keys()].some(weightOf))
    throw invalidArgument('At least one primary needs a weight above 0.');
  if (by === 'slots') return planMoves(nodeLists, balanceSlots(holdings, weightOf), settings);

  const measure = by === 'keys' ? countInSlot : estimateBytes;
  const measured = await Promise.all(
    Array.from(holdings, ([node, slots]) => measureSlots(node, slots, measure)),
  );
  const loads = new Map(measured.flatMap((bySlot) => [...bySlot]));
  if (loads.size === 0)
    return planMoves(nodeLists, balanceSlots(holdings, weightOf), settings, [
      'There are no keys, so slots are counted instead.',
    ]);
  const loadOf = (slot: number): number => loads.get(slot) ?? 0;
  const moves = balanceLoad(holdings, weightOf, loadOf);
  const share = sum(moves.flatMap(({ slots }) => slots).map(loadOf)) / sum([...loads.values()]);
  return planMoves(nodeLists, moves, settings, [
    ...(by === 'memory' ? ['Memory is an estimate, from sampling a few keys in each slot.'] : []),
    `The slots that move hold ${(100 * share).toFixed(1)}% of the ${by}.`,
  ]);
}

/** Evens the other primaries out as far as the leaver's slots go, and moves no others. */
export function planDrain(nodeLists: NodeLists, leaver: AdminNode, settings: MoveSettings): Promise<Plan> {
  const left = slotsOf(nodeLists, leaver);
  const takers = [...holdingsOf(nodeLists)]
    .filter(([node]) => node !== leaver)
    .map(([to, { length }]) => ({ to, held: length, takes: 0 }));
  if (takers.length === 0) throw leaver.refusal('is the only primary');
  for (const _ of left) takers.reduce((a, b) => (b.held + b.takes < a.held + a.takes ? b : a)).takes++;
  const moves = takers.map(({ to, takes }) => ({ from: leaver, to, slots: left.splice(0, takes) }));
  return planMoves(
    nodeLists,
    moves.filter(({ slots }) => slots.length > 0),
    settings,
  );
}

function requirePrimaries(holdings: ReadonlyMap<AdminNode, unknown>, nodes: readonly AdminNode[]): void {
  for (const node of nodes) if (!holdings.has(node)) throw node.refusal('is not a running primary');
}

/** An atomic import deletes what its target held in the slots, and a primary left with no slots may be wiped. */
async function requireNoStrays(nodeLists: NodeLists, moves: readonly Move<AdminNode>[]): Promise<void> {
  await Promise.all(
    Array.from(nodeLists, async ([node, { self }]) => {
      const given = sum(moves.map(({ from, slots }) => (from === node ? slots.length : 0)));
      const isEmptied = given > 0 && given === countSlots(self.ranges);
      if (!isEmptied && !moves.some(({ to }) => to === node)) return;
      if ((await findForeignKeys(node, self, false)).unlocated > 0)
        throw node.refusal('holds stray keys, which this move could delete; fix brings them home');
    }),
  );
}

async function planMoves(
  nodeLists: NodeLists,
  moves: Move<AdminNode>[],
  settings: MoveSettings,
  notes: string[] = [],
): Promise<Plan> {
  const { method: wanted = 'auto', slotsPerSecond, migrateTimeoutMs } = settings;
  const obstacle = wanted === 'keys' ? undefined : await findAtomicObstacle(nodeLists, moves);
  if (obstacle && wanted === 'atomic') throw obstacle;
  const method = obstacle || wanted === 'keys' ? 'keys' : 'atomic';
  const how = method === 'keys' ? 'key by key' : 'by atomic migration';
  const pace = slotsPerSecond ? `, at most ${slotsPerSecond} a second` : '';
  const outline = {
    steps: moves.map(({ from, to, slots }) => `Move ${describeSlots(slots)} from ${from} to ${to}`),
    notes: moves.length > 0 ? [...notes, `Slots move ${how}${pace}.`] : notes,
    moves: moves.map(({ from, to, slots }) => ({
      from: nameOf(from),
      to: nameOf(to),
      slots: slots.length,
      ranges: toRanges(slots),
    })),
  };
  return makePlan(outline, async (options) => {
    const fallsBack = wanted === 'auto';
    const current = await awaitAgreement([...nodeLists.keys()]);
    await requireNoStrays(current, moves);
    await runMoves(current, moves, {
      ...options,
      method,
      fallsBack,
      widens: true,
      slotsPerSecond,
      migrateTimeoutMs,
    });
  });
}
