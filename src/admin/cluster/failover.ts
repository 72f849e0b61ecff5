import { setTimeout as sleep } from 'node:timers/promises';
import type { AdminNode } from './admin-node';
import { awaitAgreement, findDisagreement } from './agreement';
import { findBrokenReplication } from './health';
import { type NodeLists, readNodeLists } from './node-lists';
import { waitFor } from './poll';

/** The server drops an attempt after five seconds and tells nobody. */
const RETRY_MS = 5500;

const promotedAt = new WeakMap<AdminNode, number>();

/** A planned failover: the primary pauses writes until `replica` has them all, and the two swap roles. */
export async function failover(nodes: readonly AdminNode[], replica: AdminNode): Promise<void> {
  await outlastPreviousElection(replica);
  const primary = requirePromotable(await awaitAgreement(nodes), replica);
  await waitFor('the replica to be ready', () => findBrokenReplication(replica));

  let nextAttemptAt = 0;
  await waitFor('the failover', async () => {
    const current = await readNodeLists(nodes);
    // Its own word that it is primary is not enough: the others may yet overrule it.
    if (current.get(replica)?.self.ranges.length)
      return findDisagreement(current) ?? findBrokenReplication(primary);
    if (performance.now() >= nextAttemptAt) {
      nextAttemptAt = performance.now() + RETRY_MS;
      await replica.call('CLUSTER', 'FAILOVER');
    }
    return `${replica} has not won an election`;
  });
  promotedAt.set(replica, performance.now());
}

/** Gives the replica's primary. */
export function requirePromotable(nodeLists: NodeLists, replica: AdminNode): AdminNode {
  const primaryId = nodeLists.get(replica)?.self.primaryId;
  const primary = [...nodeLists.keys()].find(({ id }) => id === primaryId);
  if (!primary) throw replica.refusal('is not a running replica of a running primary');
  if (!nodeLists.get(primary)?.self.ranges.length)
    throw replica.refusal('follows a primary that owns no slots');
  return primary;
}

/**
 * A Redis node holds no new election within four node timeouts of its last. Asked sooner, it leaves its
 * primary paused in vain, or promotes itself on the old votes and is overruled a moment later.
 */
async function outlastPreviousElection(replica: AdminNode): Promise<void> {
  const previous = promotedAt.get(replica);
  if (previous === undefined) return;
  const nodeTimeoutMs = Number(await replica.config('cluster-node-timeout'));
  await sleep(Math.max(0, previous + 4 * Math.max(nodeTimeoutMs, 1000) - performance.now()));
}
