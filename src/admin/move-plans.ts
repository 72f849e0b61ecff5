import { invalidArgument } from '../base/errors';
import { awaitAgreement } from './agreement';
import { apportion, balanceLoad, balanceSlots, type Move, sum } from './balance';
import { countInSlot, estimateBytes, measureSlots } from './keyspace';
import type { Member } from './member';
import type { MoveSettings, RebalanceOptions } from './options';
import { makePlan, type Plan, stableViews } from './plan';
import { findAtomicObstacle, runMoves } from './reshard';
import { nameOf } from './roster';
import { countSlots, describeSlots, toRanges } from './slot-ranges';
import { findForeignKeys } from './strays';
import { holdingsOf, slotsOf, type Views } from './view';

/** Takes the slots from the sources in proportion to what each holds. */
export async function planReshard(
  members: readonly Member[],
  { from, to, count }: { from: readonly Member[] | 'all'; to: Member; count: number },
  settings: MoveSettings,
): Promise<Plan> {
  const views = await stableViews(members);
  const holdings = holdingsOf(views);
  const sources =
    from === 'all' ? [...holdings.keys()].filter((member) => member !== to) : [...new Set(from)];
  requirePrimaries(holdings, [...sources, to]);
  if (sources.includes(to)) throw invalidArgument(`${to} cannot be both a source and the target.`);
  const held = sources.map((member) => slotsOf(views, member));
  const sizes = held.map(({ length }) => length);
  if (count > sum(sizes))
    throw invalidArgument(`The sources hold ${sum(sizes)} slots, so ${count} cannot move.`);
  const shares = apportion(count, sizes);
  const moves = sources.map((source, i) => ({ from: source, to, slots: held[i]?.slice(0, shares[i]) ?? [] }));
  return planMoves(
    views,
    moves.filter(({ slots }) => slots.length > 0),
    settings,
  );
}

export async function planRebalance(
  members: readonly Member[],
  weights: ReadonlyMap<Member, number>,
  { by = 'slots', ...settings }: Omit<RebalanceOptions, 'weights'>,
): Promise<Plan> {
  const views = await stableViews(members);
  const holdings = holdingsOf(views);
  requirePrimaries(holdings, [...weights.keys()]);
  const weightOf = (member: Member): number => weights.get(member) ?? 1;
  if (![...holdings.keys()].some(weightOf))
    throw invalidArgument('At least one primary needs a weight above 0.');
  if (by === 'slots') return planMoves(views, balanceSlots(holdings, weightOf), settings);

  const measure = by === 'keys' ? countInSlot : estimateBytes;
  const measured = await Promise.all(
    Array.from(holdings, ([member, slots]) => measureSlots(member, slots, measure)),
  );
  const loads = new Map(measured.flatMap((bySlot) => [...bySlot]));
  if (loads.size === 0)
    return planMoves(views, balanceSlots(holdings, weightOf), settings, [
      'There are no keys, so slots are counted instead.',
    ]);
  const loadOf = (slot: number): number => loads.get(slot) ?? 0;
  const moves = balanceLoad(holdings, weightOf, loadOf);
  const share = sum(moves.flatMap(({ slots }) => slots).map(loadOf)) / sum([...loads.values()]);
  return planMoves(views, moves, settings, [
    ...(by === 'memory' ? ['Memory is an estimate, from sampling a few keys in each slot.'] : []),
    `The slots that move hold ${(100 * share).toFixed(1)}% of the ${by}.`,
  ]);
}

/** Evens the other primaries out as far as the leaver's slots go, and moves no others. */
export function planDrain(views: Views, leaver: Member, settings: MoveSettings): Promise<Plan> {
  const left = slotsOf(views, leaver);
  const takers = [...holdingsOf(views)]
    .filter(([member]) => member !== leaver)
    .map(([to, { length }]) => ({ to, held: length, takes: 0 }));
  if (takers.length === 0) throw leaver.refusal('is the only primary');
  for (const _ of left) takers.reduce((a, b) => (b.held + b.takes < a.held + a.takes ? b : a)).takes++;
  const moves = takers.map(({ to, takes }) => ({ from: leaver, to, slots: left.splice(0, takes) }));
  return planMoves(
    views,
    moves.filter(({ slots }) => slots.length > 0),
    settings,
  );
}

function requirePrimaries(holdings: ReadonlyMap<Member, unknown>, members: readonly Member[]): void {
  for (const member of members) if (!holdings.has(member)) throw member.refusal('is not a running primary');
}

/** An atomic import deletes what its target held in the slots, and a primary left with no slots may be wiped. */
async function requireNoStrays(views: Views, moves: readonly Move<Member>[]): Promise<void> {
  await Promise.all(
    Array.from(views, async ([member, { self }]) => {
      const given = sum(moves.map(({ from, slots }) => (from === member ? slots.length : 0)));
      const isEmptied = given > 0 && given === countSlots(self.ranges);
      if (!isEmptied && !moves.some(({ to }) => to === member)) return;
      if ((await findForeignKeys(member, self, false)).unlocated > 0)
        throw member.refusal('holds stray keys, which this move could delete; fix brings them home');
    }),
  );
}

async function planMoves(
  views: Views,
  moves: Move<Member>[],
  settings: MoveSettings,
  notes: string[] = [],
): Promise<Plan> {
  const { method: wanted = 'auto', slotsPerSecond, migrateTimeoutMs } = settings;
  const obstacle = wanted === 'keys' ? undefined : await findAtomicObstacle(views, moves);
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
    const current = await awaitAgreement([...views.keys()]);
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
