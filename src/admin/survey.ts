import { SLOT_COUNT } from '../protocol/slot';
import type { NodeEntry, NodeList } from '../topology/cluster-nodes';
import { findStaleNews, GOSSIP_MS } from './agreement';
import { withRunningJobs } from './atomic-migration';
import type { Member } from './member';
import { allSlots } from './slot-ranges';
import { type ForeignKeys, findForeignKeys } from './strays';
import { primariesOf, readViews, type Views } from './view';
import { waitFor } from './wait';

/** What the reachable nodes say about one slot. */
export interface SlotState {
  slot: number;
  /** The primaries that say it is their own, highest epoch first. */
  claimants: Member[];
  /** The ids that nodes name as its owner, with `undefined` for those that name none. */
  believed: Set<string | undefined>;
  /** The primaries that have it migrating or importing. */
  open: Member[];
  /** The primaries that hold keys of it and do not claim it, most keys first. */
  holders: Member[];
}

export interface Survey {
  views: Views;
  /** The primaries in an atomic migration. While there is one, nobody's keys count as foreign. */
  busy: Member[];
  foreign: Map<Member, ForeignKeys>;
  /** Every slot but those that are closed, with one owner that all name and no keys elsewhere. */
  troubled: SlotState[];
}

export async function surveyCluster(members: readonly Member[], locate = false): Promise<Survey> {
  let views: Views = new Map();
  const reread = async (): Promise<string | undefined> => {
    views = await readViews(members);
    return findStaleNews(views);
  };
  // News that is on its way is no fault. What outlasts this wait shows in the views.
  await waitFor('gossip', reread, GOSSIP_MS).catch(reread);
  const primaries = primariesOf(views);
  const selfOf = (member: Member): NodeEntry => (views.get(member) as NodeList).self;
  const busy = await withRunningJobs(primaries);
  const foreign = new Map(
    await Promise.all(
      (busy.length > 0 ? [] : primaries).map(
        async (member) => [member, await findForeignKeys(member, selfOf(member), locate)] as const,
      ),
    ),
  );
  return { views, busy, foreign, troubled: findTroubled(views, foreign) };
}

function findTroubled(views: Views, foreign: Survey['foreign']): SlotState[] {
  const accounts = Array.from(views, ([member, view]) => ({
    member,
    self: view.self,
    owners: ownerIds(view),
    foreignKeys: foreign.get(member)?.bySlot ?? new Map<number, number>(),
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
    const members = (some: Account[]): Member[] => some.map(({ member }) => member);
    const keysOn = ({ foreignKeys }: Account): number => foreignKeys.get(slot) ?? 0;
    return {
      slot,
      claimants: members(primaries.filter(({ self, owners }) => owners[slot] === self.id)),
      believed: new Set(accounts.map(({ owners }) => owners[slot])),
      open: members(primaries.filter(({ self }) => self.migrating.has(slot) || self.importing.has(slot))),
      holders: members(primaries.filter(keysOn).sort((a, b) => keysOn(b) - keysOn(a))),
    };
  };
  return allSlots()
    .filter((slot) => !isSound(slot))
    .map(stateOf);
}

/** By slot, the id of the node that this view names as its owner. */
function ownerIds({ entries }: NodeList): (string | undefined)[] {
  const owners = Array<string | undefined>(SLOT_COUNT);
  for (const { id, ranges } of entries) for (const [first, last] of ranges) owners.fill(id, first, last + 1);
  return owners;
}
