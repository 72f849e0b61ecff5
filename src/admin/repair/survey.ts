import { SLOT_COUNT } from '../../protocol/slot';
import type { NodeEntry, NodeList } from '../../topology/cluster-nodes';
import type { AdminNode } from '../cluster/admin-node';
import { findStaleNews, GOSSIP_MS } from '../cluster/agreement';
import { type NodeLists, primariesOf, readNodeLists } from '../cluster/node-lists';
import { waitFor } from '../cluster/poll';
import { allSlots } from '../cluster/slot-ranges';
import { withRunningJobs } from '../reshard/atomic-migration';
import { type ForeignKeys, findForeignKeys } from './strays';

/** What the reachable nodes say about one slot. */
export interface SlotState {
  slot: number;
  /** The primaries that say it is their own, highest epoch first. */
  claimants: AdminNode[];
  /** The ids that nodes name as its owner, with `undefined` for those that name none. */
  believed: Set<string | undefined>;
  /** The primaries that have it migrating or importing. */
  open: AdminNode[];
  /** The primaries that hold keys of it and do not claim it, most keys first. */
  holders: AdminNode[];
}

export interface Survey {
  nodeLists: NodeLists;
  /** The primaries in an atomic migration. While there is one, nobody's keys count as foreign. */
  busy: AdminNode[];
  foreign: Map<AdminNode, ForeignKeys>;
  /** Every slot but those that are closed, with one owner that all name and no keys elsewhere. */
  troubled: SlotState[];
}

export async function surveyCluster(nodes: readonly AdminNode[], locate = false): Promise<Survey> {
  let nodeLists: NodeLists = new Map();
  const reread = async (): Promise<string | undefined> => {
    nodeLists = await readNodeLists(nodes);
    return findStaleNews(nodeLists);
  };
  // News that is on its way is no fault. What outlasts this wait shows in the node lists.
  await waitFor('gossip', reread, GOSSIP_MS).catch(reread);
  const primaries = primariesOf(nodeLists);
  const selfOf = (node: AdminNode): NodeEntry => (nodeLists.get(node) as NodeList).self;
  const busy = await withRunningJobs(primaries);
  const foreign = new Map(
    await Promise.all(
      (busy.length > 0 ? [] : primaries).map(
        async (node) => [node, await findForeignKeys(node, selfOf(node), locate)] as const,
      ),
    ),
  );
  return { nodeLists, busy, foreign, troubled: findTroubled(nodeLists, foreign) };
}

function findTroubled(nodeLists: NodeLists, foreign: Survey['foreign']): SlotState[] {
  const accounts = Array.from(nodeLists, ([node, nodeList]) => ({
    node,
    self: nodeList.self,
    owners: ownerIds(nodeList),
    foreignKeys: foreign.get(node)?.bySlot ?? new Map<number, number>(),
  }));
  const primaries = accounts
    .filter(({ self }) => !self.primaryId)
    .sort((a, b) => b.self.epoch - a.self.epoch);
  const primaryIds = new Set<string | undefined>(primaries.map(({ self }) => self.id));
  const unsettled = new Set(
    primaries.flatMap(({ self, foreignKeys }) => [
      ...self.migrating.keys(),
      ...self.importing.keys(),
      ...foreignKeys.keys(),
    ]),
  );
  const isSound = (slot: number): boolean => {
    const owner = accounts[0]?.owners[slot];
    return (
      primaryIds.has(owner) && !unsettled.has(slot) && accounts.every(({ owners }) => owners[slot] === owner)
    );
  };

  const stateOf = (slot: number): SlotState => {
    type Account = (typeof accounts)[number];
    const nodes = (some: Account[]): AdminNode[] => some.map(({ node }) => node);
    const keysOn = ({ foreignKeys }: Account): number => foreignKeys.get(slot) ?? 0;
    return {
      slot,
      claimants: nodes(primaries.filter(({ self, owners }) => owners[slot] === self.id)),
      believed: new Set(accounts.map(({ owners }) => owners[slot])),
      open: nodes(primaries.filter(({ self }) => self.migrating.has(slot) || self.importing.has(slot))),
      holders: nodes(primaries.filter(keysOn).sort((a, b) => keysOn(b) - keysOn(a))),
    };
  };
  return allSlots()
    .filter((slot) => !isSound(slot))
    .map(stateOf);
}

/** By slot, the id of the node that this node list names as its owner. */
function ownerIds({ entries }: NodeList): (string | undefined)[] {
  const owners = Array<string | undefined>(SLOT_COUNT);
  for (const { id, ranges } of entries) for (const [first, last] of ranges) owners.fill(id, first, last + 1);
  return owners;
}
