import { formatAddress } from '../base/address';
import type { NodeList } from '../topology/cluster-nodes';
import { awaitAgreement } from './agreement';
import type { Member } from './member';
import type { Views } from './view';
import { type Obstacle, waitFor } from './wait';

/** Waits until the reachable members agree, serve requests, and have no failover or first sync pending. */
export async function awaitHealth(members: readonly Member[], timeoutMs?: number): Promise<void> {
  await awaitAgreement(members, findIllness, timeoutMs);
}

async function findIllness(views: Views): Promise<Obstacle> {
  const reachable = new Set(Array.from(views.keys(), ({ id }) => id));
  const found = await Promise.all(
    Array.from(
      views,
      async ([member, view]) =>
        (await findOutage(member)) ??
        findPendingFailover(view, reachable) ??
        (await findUnreadyReplica(member, view, reachable)),
    ),
  );
  return found.find(Boolean);
}

export async function findOutage(member: Member): Promise<Obstacle> {
  const { cluster_state: state } = await member.fields('CLUSTER', 'INFO');
  return state === 'ok' ? undefined : `${member} says cluster_state:${state}`;
}

export function awaitReplication(replica: Member): Promise<void> {
  return waitFor('replication to start', () => findBrokenReplication(replica));
}

export async function findBrokenReplication(replica: Member): Promise<Obstacle> {
  const { master_link_status: status } = await replica.fields('INFO', 'replication');
  if (status === 'up') return undefined;
  const advice = replica.settings.credentials
    ? '. Check that its masterauth is the password of the primary'
    : '';
  return `${replica} has not synchronised with its primary${advice}`;
}

/** For a node timeout after a primary dies, the others still say `cluster_state:ok`. */
function findPendingFailover(view: NodeList, reachable: Set<string>): Obstacle {
  const lost = view.entries.find(
    ({ id, ranges, flags }) =>
      ranges.length > 0 &&
      !reachable.has(id) &&
      (!flags.includes('fail') || view.replicasOf(id).some((replica) => reachable.has(replica.id))),
  );
  return lost && `${formatAddress(lost.address)} is down and still owns slots`;
}

/** Clients learn of a replica from `CLUSTER SLOTS`, which omits it until it is known to have data. */
async function findUnreadyReplica(member: Member, view: NodeList, reachable: Set<string>): Promise<Obstacle> {
  const listed = String(await member.call('CLUSTER', 'SLOTS'));
  const unlisted = view.entries
    .filter(({ ranges }) => ranges.length > 0)
    .flatMap(({ id }) => view.replicasOf(id))
    .find(({ id }) => reachable.has(id) && !listed.includes(id));
  if (unlisted) return `${member} does not list the replica ${formatAddress(unlisted.address)}`;
  return view.self.primaryId ? findBrokenReplication(member) : undefined;
}
