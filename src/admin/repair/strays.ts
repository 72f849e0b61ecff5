import type { Argument } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';
import type { NodeEntry } from '../../topology/cluster-nodes';
import type { AdminNode } from '../cluster/admin-node';
import { databasesOf, measureSlots } from '../cluster/keyspace';
import { identifyServer } from '../cluster/server-kind';
import { allSlots, toRanges, toSlots } from '../cluster/slot-ranges';
import { sum } from '../reshard/balance';

export interface ForeignKeys {
  /** Keys by slot, in the slots that the primary imports and, if they were located, in others that it does not own. */
  bySlot: Map<number, number>;
  /** Keys that were counted and not located. */
  unlocated: number;
}

export async function findForeignKeys(
  node: AdminNode,
  self: NodeEntry,
  locate: boolean,
): Promise<ForeignKeys> {
  const importing = [...self.importing.keys()];
  const bySlot = await measureSlots(node, importing);
  const served = new Set([...toSlots(self.ranges), ...importing]);
  const unlocated = sum(
    await Promise.all((await databasesOf(node)).map((each) => countOutside(each, served))),
  );
  if (unlocated === 0 || !locate) return { bySlot, unlocated };

  const closed = allSlots().filter((slot) => !served.has(slot));
  const { name, atomicMigration } = await identifyServer(node);
  const strays = await (name === 'redis' && atomicMigration ? peekInto : measureSlots)(node, closed);
  return { bySlot: new Map([...bySlot, ...strays]), unlocated: 0 };
}

const COUNT_IN_RANGES = `
local keys = 0
for i = 1, #ARGV, 2 do
  for slot = tonumber(ARGV[i]), tonumber(ARGV[i + 1]) do
    keys = keys + redis.call('CLUSTER', 'COUNTKEYSINSLOT', slot)
  end
end
return { redis.call('CLUSTER', 'INFO'), redis.call('DBSIZE'), keys }`;

/** In one atomic step, so that clients' writes do not skew the difference. */
async function countOutside(node: AdminNode, slots: ReadonlySet<number>): Promise<number> {
  if ((await node.call('DBSIZE')) === 0) return 0;
  const [info, total, ...counts] = (await node
    .call('EVAL', COUNT_IN_RANGES, 0, ...toRanges([...slots]).flat())
    // A command for each slot is far slower, but needs no right to run scripts.
    .catch(() => transact(node, [['CLUSTER', 'INFO'], ['DBSIZE'], ...Array.from(slots, count)]))) as Reply[];
  // Redis deletes the keys that an atomic migration has copied away in the background.
  return /active_(tasks|trim_running):[1-9]/.test(String(info)) ? 0 : Number(total) - sum(counts.map(Number));
}

/** From 8.4 on, Redis counts keys only in slots that it owns or imports. No client sees these slots open. */
async function peekInto(node: AdminNode, slots: readonly number[]): Promise<Map<number, number>> {
  const peek = (slot: number): Argument[][] => [
    ['CLUSTER', 'SETSLOT', slot, 'IMPORTING', node.id],
    count(slot),
    ['CLUSTER', 'SETSLOT', slot, 'STABLE'],
  ];
  const replies = await transact(node, slots.flatMap(peek));
  return new Map(
    slots.map((slot, i) => [slot, Number(replies[3 * i + 1])] as const).filter(([, keys]) => keys > 0),
  );
}

const count = (slot: number): Argument[] => ['CLUSTER', 'COUNTKEYSINSLOT', slot];

async function transact(node: AdminNode, commands: Argument[][]): Promise<Reply[]> {
  const replies = await Promise.all(
    [['MULTI'], ...commands, ['EXEC']].map((command) => node.call(...command)),
  );
  return replies.at(-1) as Reply[];
}
