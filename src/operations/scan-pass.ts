import type { Address } from '../base/address';
import type { Field } from '../protocol/encode';
import { keySlot, SLOT_COUNT, withoutPrefix } from '../protocol/slot';
import type { NodeEntry, NodeList } from '../topology/node-list';
import { isLedger } from './ledger';
import { addressOf, Errand, isPresent, readNodeList } from './roster';
import { Cursor, type KeyScanOptions } from './scan';
import { AS_TARGET, type Duties, type Duty, isEmpty } from './scan-duties';
import type { Scope } from './scope';

export const NAME = 'scanKeys';

/** Keys from the server as the caller knows them. */
export function visibleKeys(prefix: string, keys: Field[]): Field[] {
  const visible = keys.filter((key) => !isLedger(key));
  return prefix === '' ? visible : visible.map((key) => withoutPrefix(prefix, key));
}

/** Thrown, with the cluster's latest list, to end a pass over a node that has left it or lost its role. */
class Departure {
  constructor(readonly list: NodeList) {}
}

/** One scan of one node. */
export class Pass {
  private readonly id: string;
  private readonly address: Address;

  constructor(
    private readonly scope: Scope,
    entry: NodeEntry,
    private readonly duty: Duty,
    private readonly duties: Duties,
  ) {
    this.id = entry.id;
    this.address = addressOf(scope, entry);
  }

  /** What it could not finish goes back to `duties`. */
  async *run(options: KeyScanOptions, wary: boolean): AsyncGenerator<Field[]> {
    const { duty, duties } = this;
    try {
      const before = await this.check();
      const cursor = new Cursor('SCAN', [], options);
      if (isEmpty(duty)) return;
      // On a first pass nearly every key counts, and a repeat costs less than hashing them all.
      const isWhole = before.self.ranges.every(
        ([first, last]) => !duty.subarray(first, last + 1).includes(0),
      );
      while (!cursor.done) {
        const keys = await this.ask((scope) => cursor.step(scope, this.address));
        yield visibleKeys(
          this.scope.settings.keyPrefix,
          isWhole ? keys : keys.filter((key) => this.concerns(key)),
        );
      }
      const after = await this.check();
      // A slot that left and came back between the two looks has raised the node's epoch.
      if (wary && after.self.epoch !== before.self.epoch) {
        const again = duties.of(this.id, after);
        for (let slot = 0; slot < SLOT_COUNT; slot++) again[slot] ||= duty[slot] as number;
      } else {
        for (const [slot, target] of after.self.migrating)
          if (duty[slot]) duties.of(target, after)[slot] ||= AS_TARGET;
      }
    } catch (error) {
      if (!(error instanceof Departure)) throw error;
      duties.toOwners(duty, error.list);
    }
  }

  /** Text that was not UTF-8 no longer hashes to its slot, so it is given wherever it is met. */
  private concerns(key: Field): boolean {
    return this.duty[keySlot(key)] !== 0 || (typeof key === 'string' && key.includes('\uFFFD'));
  }

  /** Asks the node for its own account, and hands on the slots that it does not hold. */
  private async check(): Promise<NodeList> {
    const list = await this.ask(async (scope) => (await readNodeList(scope, NAME, this.address)) as NodeList);
    if (list.self.id !== this.id) throw new Departure((await readNodeList(this.scope, NAME)) as NodeList);
    const { duty } = this;
    const gone = duty.slice();
    for (const [first, last] of list.self.ranges) gone.fill(0, first, last + 1);
    for (const slot of list.self.importing.keys()) if (duty[slot] === AS_TARGET) gone[slot] = 0;
    if (!isEmpty(gone)) for (let slot = 0; slot < SLOT_COUNT; slot++) if (gone[slot]) duty[slot] = 0;
    this.duties.toOwners(gone, list);
    return list;
  }

  /** While the node is slow to answer, the others are asked whether it still counts. */
  private async ask<T extends object>(send: (scope: Scope) => Promise<T>): Promise<T> {
    const errand = new Errand(this.scope);
    try {
      const answer = send(errand.scope);
      for (;;) {
        const result = await errand.soon(answer);
        if (result) return result;
        const list = await errand.soon(readNodeList(errand.scope, NAME) as Promise<NodeList>);
        const entry = list?.entry(this.id);
        if (
          list &&
          (!entry || (entry.ranges.length === 0 && !(isPresent(entry) && entry.flags.includes('master'))))
        ) {
          throw new Departure(list);
        }
      }
    } finally {
      errand.end();
    }
  }
}
