import { SLOT_COUNT } from '../../protocol/slot';
import type { SlotRange } from '../cluster/slot-ranges';

export interface Move<Server> {
  from: Server;
  to: Server;
  slots: number[];
}

type Holdings<Server> = ReadonlyMap<Server, readonly number[]>;

export const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);

/** Splits `total` in proportion to `weights`. What rounding leaves over goes first where `prefers` says. */
export function apportion(
  total: number,
  weights: readonly number[],
  prefers: (index: number, share: number) => boolean = () => false,
): number[] {
  const whole = sum(weights);
  const parts = weights.map((weight, i) => {
    const exact = (total * weight) / whole;
    const share = Math.floor(exact);
    return { share, priority: exact - share + (exact > share && prefers(i, share) ? 1 : 0) };
  });
  const leftOver = total - sum(parts.map(({ share }) => share));
  for (const part of parts.toSorted((a, b) => b.priority - a.priority).slice(0, leftOver)) part.share++;
  return parts.map(({ share }) => share);
}

/** All the slots, as one range for each of `parts` primaries. */
export function evenRanges(parts: number): SlotRange[][] {
  let next = 0;
  return apportion(SLOT_COUNT, Array(parts).fill(1)).map((share) => {
    next += share;
    return [[next - share, next - 1]];
  });
}

/** The fewest moves that leave each primary within one slot of its weight's share. Some weight must be above 0. */
export function balanceSlots<Server>(
  holdings: Holdings<Server>,
  weightOf: (node: Server) => number,
): Move<Server>[] {
  const counts = Array.from(holdings.values(), ({ length }) => length);
  const weights = Array.from(holdings.keys(), weightOf);
  const shares = apportion(sum(counts), weights, (i, share) => (counts[i] as number) > share);
  const accounts = Array.from(holdings, ([node, slots], i) => {
    const share = shares[i] as number;
    return { node, spare: slots.slice(share), lacking: share - slots.length };
  });

  const moves: Move<Server>[] = [];
  for (const taker of accounts) {
    for (const giver of accounts) {
      const slots = giver.spare.splice(0, taker.lacking);
      taker.lacking -= slots.length;
      if (slots.length > 0) moves.push({ from: giver.node, to: taker.node, slots });
    }
  }
  return moves;
}

/** Loads drift and samples vary, so a cluster this near to its shares is left alone. */
const TOLERANCE = 0.02;

/**
 * Moves that bring each primary near its weight's share of the load. Slots go only from those above their share
 * to those below, and only where that brings both nearer. A primary of weight 0 gives up every slot.
 */
export function balanceLoad<Server>(
  holdings: Holdings<Server>,
  weightOf: (node: Server) => number,
  loadOf: (slot: number) => number,
): Move<Server>[] {
  const perWeight =
    sum([...holdings.values()].flat().map(loadOf)) / sum(Array.from(holdings.keys(), weightOf));
  const accounts = Array.from(holdings, ([node, slots]) => {
    const share = perWeight * weightOf(node);
    return { node, share, left: new Set(slots), excess: sum(slots.map(loadOf)) - share };
  });
  const isSettled = accounts.every(({ share, left, excess }) =>
    share === 0 ? left.size === 0 : Math.abs(excess) <= TOLERANCE * share,
  );
  if (isSettled) return [];

  type Account = (typeof accounts)[number];
  const moves: Move<Server>[] = [];
  const give = (giver: Account, taker: Account, slot: number): void => {
    giver.left.delete(slot);
    giver.excess -= loadOf(slot);
    taker.excess += loadOf(slot);
    const move = moves.find(({ from, to }) => from === giver.node && to === taker.node);
    if (move) move.slots.push(slot);
    else moves.push({ from: giver.node, to: taker.node, slots: [slot] });
  };
  const givers = accounts.filter(({ share, excess }) => share === 0 || excess > 0);
  const takers = accounts.filter((account) => !givers.includes(account));
  for (const giver of givers) {
    for (const taker of takers) {
      for (const slot of giver.left) {
        const load = loadOf(slot);
        const helps = load < 2 * Math.min(giver.excess, -taker.excess);
        if (helps && (load > 0 || giver.share === 0)) give(giver, taker, slot);
      }
    }
    if (giver.share > 0) continue;
    const staying = accounts.filter(({ share }) => share > 0);
    for (const slot of giver.left)
      give(giver, staying.sort((a, b) => a.excess - b.excess)[0] as Account, slot);
  }
  return moves;
}
