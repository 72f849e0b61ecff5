import { SLOT_COUNT } from '../protocol/slot';
import type { NodeList } from '../topology/node-list';

/** Why a node is to be scanned for a slot: it owns it, or it has those keys that left a source already scanned. */
export const AS_OWNER = 1;
export const AS_TARGET = 2;

/** By slot, the reason to scan one node for it, or 0. */
export type Duty = Uint8Array;

/** What each node has yet to be scanned for. */
export class Duties {
  private readonly byNode = new Map<string, Duty>();

  constructor(list: NodeList) {
    const inSlotOrder = list.entries.toSorted((a, b) => (a.ranges[0]?.[0] ?? 0) - (b.ranges[0]?.[0] ?? 0));
    for (const { id, ranges } of inSlotOrder) {
      for (const [first, last] of ranges) this.of(id).fill(AS_OWNER, first, last + 1);
    }
  }

  of(id: string): Duty {
    const duty = this.byNode.get(id) ?? new Uint8Array(SLOT_COUNT);
    this.byNode.set(id, duty);
    return duty;
  }

  /** Gives these slots to their owners. One that nobody owns holds no keys that can be reached. */
  toOwners(slots: Duty, list: NodeList): void {
    if (isEmpty(slots)) return;
    for (const { id, ranges } of list.entries) {
      for (const [first, last] of ranges) {
        for (let slot = first; slot <= last; slot++) if (slots[slot]) this.of(id)[slot] = AS_OWNER;
      }
    }
  }

  take(): [id: string, duty: Duty] | undefined {
    const [first] = this.byNode;
    if (first) this.byNode.delete(first[0]);
    return first;
  }
}

const NO_DUTY = new Uint8Array(SLOT_COUNT);

export function isEmpty(duty: Duty): boolean {
  return Buffer.compare(duty, NO_DUTY) === 0;
}
