import type { Address } from '../../base/address';
import type { Field } from '../../protocol/encode';
import { keySlot, SLOT_COUNT, withoutPrefix } from '../../protocol/slot';
import type { NodeEntry, NodeList } from '../../topology/cluster-nodes';
import { type CallContext, withDeadline } from '../context';
import { isLedger } from '../exactly-once/ledger';
import { addressOf, fetchNodeList, isPresent, unlessSlow } from './members';
import { Cursor, type KeyScanOptions } from './scan';

/** Why a node is to be scanned for a slot: it owns it, or it has those keys that left a source already scanned. */
const AS_OWNER = 1;
export const AS_TARGET = 2;

/** By slot, the reason to scan one node for it, or 0. */
export type SlotMask = Uint8Array;

export interface Assignment {
  readonly id: string;
  readonly mask: SlotMask;
  readonly list: NodeList;
}

/** What each node has yet to be scanned for. */
export class PendingScans {
  private readonly byNode = new Map<string, { mask: SlotMask; list: NodeList }>();

  constructor(list: NodeList) {
    for (const { id, ranges } of list.entries) {
      for (const [first, last] of ranges) this.of(id, list).fill(AS_OWNER, first, last + 1);
    }
  }

  /** `list` is what names the node, and says where it is. */
  of(id: string, list: NodeList): SlotMask {
    const mask = this.byNode.get(id)?.mask ?? new Uint8Array(SLOT_COUNT);
    this.byNode.set(id, { mask, list });
    return mask;
  }

  /** Gives these slots to their owners. One that nobody owns holds no keys that can be reached. */
  toOwners(slots: SlotMask, list: NodeList): void {
    if (isEmpty(slots)) return;
    for (const { id, ranges } of list.entries) {
      for (const [first, last] of ranges) {
        for (let slot = first; slot <= last; slot++) if (slots[slot]) this.of(id, list)[slot] = AS_OWNER;
      }
    }
  }

  /** Takes the mask of a node that is not busy. Whatever it is given after this is for a later pass. */
  take(busy: ReadonlySet<string>): Assignment | undefined {
    for (const [id, { mask, list }] of this.byNode) {
      if (busy.has(id)) continue;
      this.byNode.delete(id);
      return { id, mask, list };
    }
    return undefined;
  }
}

const NO_SLOTS = new Uint8Array(SLOT_COUNT);

export function isEmpty(mask: SlotMask): boolean {
  return Buffer.compare(mask, NO_SLOTS) === 0;
}

export const NAME = 'scanKeys';

/** Keys from the server as the caller knows them. */
export function visibleKeys(prefix: string, keys: Field[]): Field[] {
  const visible = keys.filter((key) => !isLedger(key));
  return prefix === '' ? visible : visible.map((key) => withoutPrefix(prefix, key));
}

/** Thrown, with the cluster's latest list, to end a pass over a node that has left it or lost its role. */
class NodeLeft {
  constructor(readonly list: NodeList) {}
}

/** One scan of one node. */
export class NodeScan {
  private readonly id: string;
  private readonly address: Address;

  constructor(
    private readonly context: CallContext,
    entry: NodeEntry,
    private readonly mask: SlotMask,
    private readonly pending: PendingScans,
  ) {
    this.id = entry.id;
    this.address = addressOf(context, entry);
  }

  /** What it could not finish goes back to `pending`. */
  async *run(options: KeyScanOptions, rescans: boolean): AsyncGenerator<Field[]> {
    const { mask, pending } = this;
    try {
      const before = await this.check();
      const cursor = new Cursor('SCAN', [], options);
      if (isEmpty(mask)) return;
      // On a first pass nearly every key counts, and a repeat costs less than hashing them all.
      const isWhole = before.self.ranges.every(
        ([first, last]) => !mask.subarray(first, last + 1).includes(0),
      );
      while (!cursor.done) {
        const keys = await this.whilePresent((context) => cursor.step(context, this.address));
        yield visibleKeys(
          this.context.settings.keyPrefix,
          isWhole ? keys : keys.filter((key) => this.concerns(key)),
        );
      }
      const after = await this.check();
      // A slot that left and came back between the two checks has raised the node's epoch.
      if (rescans && after.self.epoch !== before.self.epoch) {
        const again = pending.of(this.id, after);
        for (let slot = 0; slot < SLOT_COUNT; slot++) again[slot] ||= mask[slot] as number;
      } else {
        for (const [slot, target] of after.self.migrating)
          if (mask[slot]) pending.of(target, after)[slot] ||= AS_TARGET;
      }
    } catch (error) {
      if (!(error instanceof NodeLeft)) throw error;
      pending.toOwners(mask, error.list);
    }
  }

  /** Text that was not UTF-8 no longer hashes to its slot, so it is given wherever it is met. */
  private concerns(key: Field): boolean {
    return this.mask[keySlot(key)] !== 0 || (typeof key === 'string' && key.includes('\uFFFD'));
  }

  /** Asks the node for its own account, and hands on the slots that it does not hold. */
  private async check(): Promise<NodeList> {
    const list = await this.whilePresent(
      async (context) => (await fetchNodeList(context, NAME, this.address)) as NodeList,
    );
    if (list.self.id !== this.id) throw new NodeLeft((await fetchNodeList(this.context, NAME)) as NodeList);
    const { mask } = this;
    const gone = mask.slice();
    for (const [first, last] of list.self.ranges) gone.fill(0, first, last + 1);
    for (const slot of list.self.importing.keys()) if (mask[slot] === AS_TARGET) gone[slot] = 0;
    if (!isEmpty(gone)) for (let slot = 0; slot < SLOT_COUNT; slot++) if (gone[slot]) mask[slot] = 0;
    this.pending.toOwners(gone, list);
    return list;
  }

  /** While the node is slow to answer, the others are asked whether it still counts. */
  private async whilePresent<T extends object>(send: (context: CallContext) => Promise<T>): Promise<T> {
    const context = withDeadline(this.context);
    const { deadline } = context;
    try {
      const answer = send(context);
      for (;;) {
        const result = await unlessSlow(answer, context);
        if (result) return result;
        const list = await unlessSlow(fetchNodeList(context, NAME) as Promise<NodeList>, context);
        const entry = list?.entry(this.id);
        if (
          list &&
          (!entry || (entry.ranges.length === 0 && !(isPresent(entry) && entry.flags.includes('master'))))
        ) {
          throw new NodeLeft(list);
        }
      }
    } finally {
      context.router.cancel(deadline);
    }
  }
}
