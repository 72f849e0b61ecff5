import { formatAddress } from '../../base/address';
import type { NodeList } from '../../topology/cluster-nodes';
import type { AdminNode } from './admin-node';
import { awaitAgreement } from './agreement';
import type { NodeLists } from './node-lists';
import { type Obstacle, waitFor } from './poll';

/** Waits until the reachable nodes agree, serve requests, and have no failover or first sync pending. */
export async function awaitHealth(nodes: readonly AdminNode[], timeoutMs?: number): Promise<void> {
  await awaitAgreement(nodes, findIllness, timeoutMs);
}

async function findIllness(nodeLists: NodeLists): Promise<Obstacle> {
  const reachable = new Set(Array.from(nodeLists.keys(), ({ id }) => id));
  const found = await Promise.all(
    Array.from(
      nodeLists,
      async ([node, nodeList]) =>
        (await findOutage(node)) ??
        findPendingFailover(nodeList, reachable) ??
        (await findUnreadyReplica(node, nodeList, reachable)),
    ),
  );
  return found.find(Boolean);
}

export async function findOutage(node: AdminNode): Promise<Obstacle> {
  const { cluster_state: state } = await node.fields('CLUSTER', 'INFO');
  return state === 'ok' ? undefined : `${node} says cluster_state:${state}`;
}

export function awaitReplication(replica: AdminNode): Promise<void> {
  return waitFor('replication to start', () => findBrokenReplication(replica));
}

export async function findBrokenReplication(replica: AdminNode): Promise<Obstacle> {
  const { master_link_status: status } = await replica.fields('INFO', 'replication');
  if (status === 'up') return undefined;
  const advice = replica.settings.credentials
    ? '. Check that its masterauth is the password of the primary'
    : '';
  return `${replica} has not synchronised with its primary${advice}`;
}

/** For a node timeout after a primary dies, the others still say `cluster_state:ok`. */
function findPendingFailover(nodeList: NodeList, reachable: Set<string>): Obstacle {
  const lost = nodeList.entries.find(
    ({ id, ranges, flags }) =>
      ranges.length > 0 &&
      !reachable.has(id) &&
      (!flags.includes('fail') || nodeList.replicasOf(id).some((replica) => reachable.has(replica.id))),
  );
  return lost && `${formatAddress(lost.address)} is down and still owns slots`;
}

/** Clients learn of a replica from `CLUSTER SLOTS`, which omits it until it is known to have data. */
async function findUnreadyReplica(
  node: AdminNode,
  nodeList: NodeList,
  reachable: Set<string>,
): Promise<Obstacle> {
  const listed = String(await node.call('CLUSTER', 'SLOTS'));
  const unlisted = nodeList.entries
    .filter(({ ranges }) => ranges.length > 0)
    .flatMap(({ id }) => nodeList.replicasOf(id))
    .find(({ id }) => reachable.has(id) && !listed.includes(id));
  if (unlisted) return `${node} does not list the replica ${formatAddress(unlisted.address)}`;
  return nodeList.self.primaryId ? findBrokenReplication(node) : undefined;
}
