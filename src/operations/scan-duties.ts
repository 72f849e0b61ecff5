import { SLOT_COUNT } from '../protocol/slot';
import type { NodeList } from '../topology/node-list';

/** Why a node is to be scanned for a slot: it owns it, or it has those keys that left a source already scanned. */
const AS_OWNER = 1;
export const AS_TARGET = 2;

/** By slot, the reason to scan one node for it, or 0. */
export type Duty = Uint8Array;

export interface Assignment {
  readonly id: string;
  readonly duty: Duty;
  readonly list: NodeList;
}

/** What each node has yet to be scanned for. */
export class Duties {
  private readonly byNode = new Map<string, { duty: Duty; list: NodeList }>();

  constructor(list: NodeList) {
    for (const { id, ranges } of list.entries) {
      for (const [first, last] of ranges) this.of(id, list).fill(AS_OWNER, first, last + 1);
    }
  }

  /** `list` is what names the node, and says where it is. */
  of(id: string, list: NodeList): Duty {
    const duty = this.byNode.get(id)?.duty ?? new Uint8Array(SLOT_COUNT);
    this.byNode.set(id, { duty, list });
    return duty;
  }

  /** Gives these slots to their owners. One that nobody owns holds no keys that can be reached. */
  toOwners(slots: Duty, list: NodeList): void {
    if (isEmpty(slots)) return;
    for (const { id, ranges } of list.entries) {
      for (const [first, last] of ranges) {
        for (let slot = first; slot <= last; slot++) if (slots[slot]) this.of(id, list)[slot] = AS_OWNER;
      }
    }
  }

  /** Takes the duty of a node that is not busy. Whatever it is given after this is for a later pass. */
  take(busy: ReadonlySet<string>): Assignment | undefined {
    for (const [id, { duty, list }] of this.byNode) {
      if (busy.has(id)) continue;
      this.byNode.delete(id);
      return { id, duty, list };
    }
    return undefined;
  }
}

const NO_DUTY = new Uint8Array(SLOT_COUNT);

export function isEmpty(duty: Duty): boolean {
  return Buffer.compare(duty, NO_DUTY) === 0;
}
