import type { NodeList } from '../../topology/cluster-nodes';
import type { AdminNode } from './admin-node';
import { countsAsFailing, type NodeLists, readNodeLists } from './node-lists';
import { type Obstacle, waitFor } from './poll';

/** How long news between healthy nodes may take before it is worth looking for a fault. */
export const GOSSIP_MS = 2000;

/** Waits until the reachable nodes agree and, if given, `findObstacle` finds nothing either. */
export async function awaitAgreement(
  nodes: readonly AdminNode[],
  findObstacle?: (nodeLists: NodeLists) => Obstacle | Promise<Obstacle>,
  timeoutMs?: number,
): Promise<NodeLists> {
  let nodeLists: NodeLists = new Map();
  const check = async (): Promise<Obstacle> => {
    nodeLists = await readNodeLists(nodes);
    return findDisagreement(nodeLists) ?? findObstacle?.(nodeLists);
  };
  await waitFor('the cluster to settle', check, timeoutMs);
  return nodeLists;
}

/**
 * Epochs are compared too. A primary that takes a slot raises its epoch without asking anyone, and a
 * move that starts before the new epoch has spread can lose to the claim that it was meant to replace.
 */
export function findDisagreement(nodeLists: NodeLists): Obstacle {
  return findStaleNews(nodeLists) ?? findSlotDispute(nodeLists);
}

/** What gossip mends by itself: who is there, in which role, and with which epoch. */
export function findStaleNews(nodeLists: NodeLists): Obstacle {
  const epochs = new Set<number>();
  for (const [subject, { self }] of nodeLists) {
    for (const [observer, nodeList] of nodeLists) {
      const seen = nodeList.entry(subject.id);
      if (!seen) return `${observer} does not know ${subject}`;
      if (countsAsFailing(nodeList, subject)) return `${observer} thinks ${subject} is down`;
      if (seen.primaryId !== self.primaryId) return `${observer} does not know the role of ${subject}`;
      if (!self.primaryId && seen.epoch !== self.epoch) return `${observer} has an old epoch for ${subject}`;
    }
    if (self.primaryId) continue;
    if (epochs.has(self.epoch)) return `${subject} shares its epoch with another primary`;
    epochs.add(self.epoch);
  }
  return undefined;
}

function findSlotDispute(nodeLists: NodeLists): Obstacle {
  const slotMaps = new Map(Array.from(nodeLists, ([node, nodeList]) => [slotMapOf(nodeList), node]));
  return slotMaps.size > 1
    ? `${[...slotMaps.values()].join(' and ')} differ on who owns the slots`
    : undefined;
}

function slotMapOf({ entries }: NodeList): string {
  const owners = entries.filter(({ ranges }) => ranges.length > 0);
  return String(owners.map(({ id, ranges }) => `${id} ${ranges}`).sort());
}
