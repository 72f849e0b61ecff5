import { awaitAgreement } from './agreement';
import { findBrokenReplication } from './health';
import type { Member } from './member';
import { readView } from './view';
import { waitFor } from './wait';

/**
 * The server drops an attempt after five seconds and tells nobody. That happens when the same shard held
 * an election moments ago, since nodes space out their elections and their votes.
 */
const RETRY_MS = 5500;

/** A planned failover: the primary pauses writes until `replica` has them all, and the two swap roles. */
export async function failover(members: readonly Member[], replica: Member): Promise<void> {
  const views = await awaitAgreement(members);
  const primaryId = views.get(replica)?.self.primaryId;
  const primary = [...views.keys()].find(({ id }) => id === primaryId);
  if (!primary) throw replica.refusal('is not a running replica of a running primary');
  if (!views.get(primary)?.self.ranges.length) throw replica.refusal('follows a primary that owns no slots');
  await waitFor('the replica to be ready', () => findBrokenReplication(replica));

  let nextAttemptAt = 0;
  await waitFor('the failover', async () => {
    if (!(await readView(replica)).self.primaryId) return undefined;
    if (performance.now() >= nextAttemptAt) {
      nextAttemptAt = performance.now() + RETRY_MS;
      await replica.call('CLUSTER', 'FAILOVER');
    }
    return `${replica} has not won an election`;
  });
  await awaitAgreement(members, () => findBrokenReplication(primary));
}
