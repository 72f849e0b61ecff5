import type { Argument } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { SLOT_COUNT } from '../protocol/slot';
import type { NodeEntry } from '../topology/node-list';
import { identifyServer } from './atomic-migration';
import { sum } from './balance';
import { measureSlots } from './keyspace';
import type { Member } from './member';
import { toSlots } from './slot-ranges';

export interface ForeignKeys {
  /** Keys by slot, in the slots that the primary does not own. Those that it imports are included. */
  bySlot: Map<number, number>;
  /** Keys whose slot the server does not tell. */
  hidden: number;
}

/** With `reveal` none stay hidden, at the price of a transaction that opens and closes slots. */
export async function findForeignKeys(
  member: Member,
  self: NodeEntry,
  reveal: boolean,
): Promise<ForeignKeys> {
  const owned = new Set(toSlots(self.ranges));
  const foreign = toSlots([[0, SLOT_COUNT - 1]]).filter((slot) => !owned.has(slot));
  const { name, atomicMigration } = await identifyServer(member);
  if (name !== 'redis' || !atomicMigration) return { bySlot: await measureSlots(member, foreign), hidden: 0 };

  // From 8.4 on, Redis counts keys only in slots that it owns or imports. The rest show in DBSIZE alone.
  const importing = [...self.importing.keys()];
  const bySlot = await measureSlots(member, importing);
  const visible = Array.from(new Set([...owned, ...importing]), count);
  const [info, total, ...counts] = await transact(member, [['CLUSTER', 'INFO'], ['DBSIZE'], ...visible]);
  // Keys that an atomic migration has copied away are deleted in the background.
  const hidden = /active_(tasks|trim_running):[1-9]/.test(String(info))
    ? 0
    : Number(total) - sum(counts.map(Number));
  if (hidden === 0 || !reveal) return { bySlot, hidden };

  const closed = foreign.filter((slot) => !self.importing.has(slot));
  const peek = (slot: number): Argument[][] => [
    ['CLUSTER', 'SETSLOT', slot, 'IMPORTING', member.id],
    count(slot),
    ['CLUSTER', 'SETSLOT', slot, 'STABLE'],
  ];
  const replies = await transact(member, closed.flatMap(peek));
  for (const [i, slot] of closed.entries()) {
    const keys = Number(replies[3 * i + 1]);
    if (keys > 0) bySlot.set(slot, keys);
  }
  return { bySlot, hidden: 0 };
}

const count = (slot: number): Argument[] => ['CLUSTER', 'COUNTKEYSINSLOT', slot];

async function transact(member: Member, commands: Argument[][]): Promise<Reply[]> {
  const replies = await Promise.all(
    [['MULTI'], ...commands, ['EXEC']].map((command) => member.call(...command)),
  );
  return replies.at(-1) as Reply[];
}
