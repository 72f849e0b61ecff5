import { SLOT_COUNT } from '../../protocol/slot';

/** Consecutive slots, both ends included. */
export type SlotRange = [first: number, last: number];

export function toRanges(slots: readonly number[]): SlotRange[] {
  const ranges: SlotRange[] = [];
  for (const slot of slots.toSorted((a, b) => a - b)) {
    const open = ranges.at(-1);
    if (open && slot <= open[1] + 1) open[1] = slot;
    else ranges.push([slot, slot]);
  }
  return ranges;
}

export function toSlots(ranges: readonly SlotRange[]): number[] {
  const slots: number[] = [];
  for (const [first, last] of ranges) for (let slot = first; slot <= last; slot++) slots.push(slot);
  return slots;
}

export const allSlots = (): number[] => toSlots([[0, SLOT_COUNT - 1]]);

/** As in `0-99,120`. Ranges past the first `most` are only counted. */
export function formatRanges(ranges: readonly SlotRange[], most = 6): string {
  const shown = ranges.slice(0, most).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return `${shown}${ranges.length > most ? ` and ${ranges.length - most} more ranges` : ''}`;
}

export function describeSlots(slots: readonly number[]): string {
  return slots.length === 1 ? `slot ${slots}` : `${slots.length} slots (${formatRanges(toRanges(slots))})`;
}

export function countSlots(ranges: readonly SlotRange[]): number {
  return ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
}
