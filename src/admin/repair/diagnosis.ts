import type { AdminNode } from '../cluster/admin-node';
import { countsAsFailing, type NodeLists, primariesOf } from '../cluster/node-lists';
import { countSlots, describeSlots } from '../cluster/slot-ranges';
import type { SlotState, Survey } from './survey';

/** What is to be done about some slots that are all in the same trouble. */
export interface Repair {
  slots: number[];
  /** The primary that serves them, or that is to if none does. */
  owner: AdminNode;
  /** Whether its ownership has to be made known, because nodes name another or none. */
  asserts: boolean;
  /** Others that claim them too. */
  rivals: AdminNode[];
  /** The dead primary whose keys in them are given up. */
  abandons: AdminNode | undefined;
  /** Where the owner was moving them. */
  destination: AdminNode | undefined;
  /** The others that may hold keys of them, or have them open. */
  holders: AdminNode[];
  open: AdminNode[];
}

/** Throws if slots depend on a dead node, unless its keys may be given up. */
export function diagnose(
  survey: Survey,
  nodes: readonly AdminNode[],
  mayAbandon: (node: AdminNode) => boolean,
): Repair[] {
  const { nodeLists } = survey;
  const primaries = primariesOf(nodeLists);
  const sizeOf = (node: AdminNode): number => countSlots(nodeLists.get(node)?.self.ranges ?? []);
  const [smallest] = primaries.toSorted((a, b) => sizeOf(a) - sizeOf(b));
  const dead = nodes.filter((node) => !nodeLists.has(node));
  const repairs = new Map<string, Repair>();

  const prescribe = ({ slot, claimants, believed, open, holders }: SlotState): Omit<Repair, 'slots'> => {
    const peerOf = (node: AdminNode): string | undefined => nodeLists.get(node)?.self.migrating.get(slot);
    // Of two claimants, the one that the other was migrating to has been handed the slot, whatever the epochs.
    const claimant =
      claimants.find(({ id }) => claimants.some((other) => peerOf(other) === id)) ?? claimants[0];
    const owner = claimant ?? holders[0] ?? primaries.find(({ id }) => believed.has(id)) ?? smallest;
    if (!owner) throw (nodes[0] as AdminNode).refusal('has no primary in its cluster that answers');

    const peerId = claimant && peerOf(claimant);
    // A target that failed over left what it had received with its replica.
    const successorId =
      [...nodeLists.values()].find(({ self }) => self.id === peerId)?.self.primaryId ?? peerId;
    const successor = primaries.find(({ id }) => id === successorId) ?? (peerId ? holders[0] : undefined);
    const destination = successor === owner ? undefined : successor;
    const rivals = claimants.filter((node) => node !== owner);
    return {
      owner,
      asserts: claimants.length !== 1 || believed.size > 1,
      rivals,
      abandons: dead.find(({ id }) => (claimant ? !successor && id === peerId : believed.has(id))),
      destination,
      holders: [...new Set([...holders, ...rivals, ...open])].filter(
        (node) => node !== owner && node !== destination,
      ),
      open,
    };
  };

  for (const state of survey.troubled) {
    const treatment = prescribe(state);
    const kind = Object.values(treatment).join('|');
    const repair = repairs.get(kind) ?? { ...treatment, slots: [] };
    repairs.set(kind, repair);
    repair.slots.push(state.slot);
  }
  for (const { abandons, slots } of repairs.values())
    if (abandons) requireLost(nodeLists, abandons, slots, mayAbandon(abandons));
  // A finished move can turn its source into a replica, which would wipe any strays that it still held.
  return [...repairs.values()].sort((a, b) => Number(!!a.destination) - Number(!!b.destination));
}

function requireLost(
  nodeLists: NodeLists,
  node: AdminNode,
  slots: readonly number[],
  abandon: boolean,
): void {
  const holds = `does not answer, and may hold keys of ${describeSlots(slots)}`;
  const [replica] = [...nodeLists].find(([, { self }]) => self.primaryId === node.id) ?? [];
  if (replica) throw node.refusal(`${holds}. Its replica ${replica} has them: let it take over first`);
  if (!abandon) throw node.refusal(`${holds}. Restart it, or give those keys up with the abandon option`);
  const isMissed = [...nodeLists.values()].some(
    (nodeList) => countsAsFailing(nodeList, node) || nodeList.entry(node.id)?.flags.includes('noaddr'),
  );
  if (!isMissed) throw node.refusal('does not answer here, but the other nodes do not count it as failing');
}

export function describeRepair({ slots, owner, asserts, abandons, destination, holders }: Repair): string {
  const actions = [
    abandons && `give up the keys on ${abandons}`,
    asserts && `make ${owner} the owner on every node`,
    destination && `finish the move from ${owner} to ${destination}`,
    holders.length > 0 && `bring any keys on ${holders.join(', ')} to ${destination ?? owner}`,
  ].filter(Boolean);
  return `For ${describeSlots(slots)}: ${actions.join('; ') || `close the migration on ${owner}`}`;
}
