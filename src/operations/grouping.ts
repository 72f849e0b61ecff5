import { SLOT_COUNT } from '../protocol/slot';

/** Ends a chain. */
export const END = -1;

/**
 * Keys put into groups without an array for each: `next` chains each key's index to that of the following
 * key of its group, and a group is known by its first index.
 */
export class Groups {
  readonly next: number[];

  constructor(count: number) {
    this.next = new Array<number>(count).fill(END);
  }

  size(first: number): number {
    let size = 0;
    for (let index = first; index !== END; index = this.next[index] as number) size++;
    return size;
  }

  members(first: number): number[] {
    const members = new Array<number>(this.size(first));
    for (let index = first, i = 0; index !== END; index = this.next[index] as number) members[i++] = index;
    return members;
  }

  /** Groups all the keys, and gives each group's first index. */
  bySlot(slots: readonly number[]): number[] {
    const firsts: number[] = [];
    for (let index = 0; index < slots.length; index++) {
      const slot = slots[index] as number;
      const last = lastInSlot[slot] as number;
      // The table is never cleared, so an entry counts only if it is true of these keys.
      if (last < index && slots[last] === slot) this.next[last] = index;
      else firsts.push(index);
      lastInSlot[slot] = index;
    }
    return firsts;
  }

  /** Breaks one group into those whose members have the same label. */
  subdivide(first: number, labelOf: (index: number) => string): number[] {
    const firsts: number[] = [];
    const lasts = new Map<string, number>();
    for (const index of this.members(first)) {
      const label = labelOf(index);
      const last = lasts.get(label);
      if (last === undefined) firsts.push(index);
      else this.next[last] = index;
      this.next[index] = END;
      lasts.set(label, index);
    }
    return firsts;
  }
}

const lastInSlot = new Uint32Array(SLOT_COUNT);
