import { SLOT_COUNT } from '../protocol/slot';
import type { NodeEntry, NodeList } from '../topology/node-list';
import { findStaleNews, GOSSIP_MS } from './agreement';
import { withRunningJobs } from './atomic-migration';
import type { Member } from './member';
import { toSlots } from './slot-ranges';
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

  const states = toSlots([[0, SLOT_COUNT - 1]]).map(
    (slot): SlotState => ({ slot, claimants: [], believed: new Set(), open: [], holders: [] }),
  );
  const stateOf = (slot: number): SlotState => states[slot] as SlotState;
  for (const view of views.values()) {
    const owners = Array<string | undefined>(SLOT_COUNT);
    for (const { id, ranges } of view.entries)
      for (const [first, last] of ranges) owners.fill(id, first, last + 1);
    for (const { slot, believed } of states) believed.add(owners[slot]);
  }
  for (const member of primaries.toSorted((a, b) => selfOf(b).epoch - selfOf(a).epoch)) {
    const { ranges, migrating, importing } = selfOf(member);
    for (const slot of toSlots(ranges)) stateOf(slot).claimants.push(member);
    for (const slot of new Set([...migrating.keys(), ...importing.keys()])) stateOf(slot).open.push(member);
    for (const slot of foreign.get(member)?.bySlot.keys() ?? []) stateOf(slot).holders.push(member);
  }
  const troubled = states.filter(
    ({ claimants, believed, open, holders }) =>
      claimants.length !== 1 || believed.size > 1 || open.length > 0 || holders.length > 0,
  );
  for (const { slot, holders } of troubled) {
    const keysOn = (member: Member): number => foreign.get(member)?.bySlot.get(slot) ?? 0;
    holders.sort((a, b) => keysOn(b) - keysOn(a));
  }
  return { views, busy, foreign, troubled };
}
