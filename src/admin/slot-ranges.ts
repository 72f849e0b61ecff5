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
  return ranges.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, i) => first + i));
}
