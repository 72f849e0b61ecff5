import type { NodeList } from '../topology/cluster-nodes';
import type { Member } from './member';
import { countsAsFailing, readViews, type Views } from './view';
import { type Obstacle, waitFor } from './wait';

/** How long news between healthy nodes may take before it is worth looking for a fault. */
export const GOSSIP_MS = 2000;

/** Waits until the reachable members agree and, if given, `findObstacle` finds nothing either. */
export async function awaitAgreement(
  members: readonly Member[],
  findObstacle?: (views: Views) => Obstacle | Promise<Obstacle>,
  timeoutMs?: number,
): Promise<Views> {
  let views: Views = new Map();
  const check = async (): Promise<Obstacle> => {
    views = await readViews(members);
    return findDisagreement(views) ?? findObstacle?.(views);
  };
  await waitFor('the cluster to settle', check, timeoutMs);
  return views;
}

/**
 * Epochs are compared too. A primary that takes a slot raises its epoch without asking anyone, and a
 * move that starts before the new epoch has spread can lose to the claim that it was meant to replace.
 */
export function findDisagreement(views: Views): Obstacle {
  return findStaleNews(views) ?? findSlotDispute(views);
}

/** What gossip mends by itself: who is there, in which role, and with which epoch. */
export function findStaleNews(views: Views): Obstacle {
  const epochs = new Set<number>();
  for (const [subject, { self }] of views) {
    for (const [observer, view] of views) {
      const seen = view.entry(subject.id);
      if (!seen) return `${observer} does not know ${subject}`;
      if (countsAsFailing(view, subject)) return `${observer} thinks ${subject} is down`;
      if (seen.primaryId !== self.primaryId) return `${observer} does not know the role of ${subject}`;
      if (!self.primaryId && seen.epoch !== self.epoch) return `${observer} has an old epoch for ${subject}`;
    }
    if (self.primaryId) continue;
    if (epochs.has(self.epoch)) return `${subject} shares its epoch with another primary`;
    epochs.add(self.epoch);
  }
  return undefined;
}

function findSlotDispute(views: Views): Obstacle {
  const slotMaps = new Map(Array.from(views, ([member, view]) => [slotMapOf(view), member]));
  return slotMaps.size > 1
    ? `${[...slotMaps.values()].join(' and ')} differ on who owns the slots`
    : undefined;
}

function slotMapOf({ entries }: NodeList): string {
  const owners = entries.filter(({ ranges }) => ranges.length > 0);
  return String(owners.map(({ id, ranges }) => `${id} ${ranges}`).sort());
}
