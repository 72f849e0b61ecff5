import { isIP } from 'node:net';
import { invalidArgument, SlotwiseError } from '../../base/errors';
import type { NodeList } from '../../topology/cluster-nodes';
import { evenRanges } from '../reshard/balance';
import type { AdminNode } from './admin-node';
import { awaitAgreement } from './agreement';
import { awaitHealth, awaitReplication, findOutage } from './health';
import { countAllKeys } from './keyspace';
import { type NodeLists, readNodeList, readNodeLists } from './node-lists';
import { waitFor } from './poll';
import { identifyServer } from './server-kind';
import { type SlotRange, toSlots } from './slot-ranges';

export interface ShardLayout {
  primary: AdminNode;
  replicas: readonly AdminNode[];
  slots?: readonly SlotRange[] | undefined;
}

/** Makes one cluster of empty servers, by default with the slots in equal ranges in the order of `shards`. */
export async function createCluster(shards: readonly ShardLayout[]): Promise<void> {
  if (shards.length === 0) throw invalidArgument('A cluster needs at least one primary.');
  const nodes = shards.flatMap(({ primary, replicas }) => [primary, ...replicas]);
  await Promise.all(nodes.map(requireEmpty));

  // Distinct epochs from the start spare the nodes rounds of resolving collisions.
  await Promise.all(
    nodes.map(async (node, i) => {
      if ((await readNodeList(node)).self.epoch === 0) await node.call('CLUSTER', 'SET-CONFIG-EPOCH', i + 1);
    }),
  );
  const even = evenRanges(shards.length);
  await Promise.all(
    shards.map(({ primary, slots }, i) =>
      primary.call('CLUSTER', 'ADDSLOTS', ...toSlots(slots ?? even[i] ?? [])),
    ),
  );
  await Promise.all(nodes.map((node, i) => introduce(node, nodes.slice(0, i))));
  await awaitAgreement(nodes);
  await Promise.all(shards.flatMap(({ primary, replicas }) => replicas.map((r) => replicate(r, primary))));
  await awaitHealth(nodes);
}

/** Adds an empty server, as a replica of `replicaOf` or else as a primary with no slots. */
export async function joinNode(
  nodes: readonly AdminNode[],
  newcomer: AdminNode,
  replicaOf?: AdminNode,
): Promise<void> {
  await requireEmpty(newcomer);
  if (replicaOf) await requirePrimary(replicaOf);
  const nodeLists = await readNodeLists(nodes);
  if (!replicaOf) await copyFunctions(nodeLists, newcomer);
  const reachable = [...nodeLists.keys()];
  const enlarged = [...reachable, newcomer];
  await introduce(newcomer, reachable);
  await awaitAgreement(enlarged);
  if (replicaOf) {
    await replicate(newcomer, replicaOf);
    await awaitHealth(enlarged);
  } else {
    await waitFor('the new node to serve', () => findOutage(newcomer));
  }
}

/** Libraries reach replicas by replication, but no migration carries them to another primary. */
async function copyFunctions(nodeLists: NodeLists, newcomer: AdminNode): Promise<void> {
  const [donor] = [...nodeLists].find(([, { self }]) => self.ranges.length > 0) ?? [];
  if (!donor || Number.parseInt((await identifyServer(donor)).version, 10) < 7) return;
  if (((await donor.call('FUNCTION', 'LIST')) as unknown[]).length === 0) return;
  const libraries = (await donor.callBuffers('FUNCTION', 'DUMP')) as Buffer;
  await newcomer.call('FUNCTION', 'RESTORE', libraries, 'REPLACE');
}

/** Takes a node that owns no slots out of the cluster. Its replicas go to the primaries that have fewest. */
export async function forgetNode(nodes: readonly AdminNode[], leaver: AdminNode): Promise<void> {
  const nodeLists = await awaitAgreement(nodes);
  if ([...nodeLists.values()].some((nodeList) => nodeList.entry(leaver.id)?.ranges.length))
    throw leaver.refusal('still owns slots; move them first');
  nodeLists.delete(leaver);
  const staying = [...nodeLists.keys()];

  for (const [orphan, { self }] of nodeLists) {
    if (self.primaryId !== leaver.id) continue;
    await replicate(orphan, await leastReplicated(staying));
  }
  await awaitAgreement(staying);
  await Promise.all(staying.map((node) => forget(node, leaver)));
}

async function leastReplicated(nodes: readonly AdminNode[]): Promise<AdminNode> {
  const nodeLists = [...(await awaitAgreement(nodes))];
  const replicaCount = (nodeList: NodeList): number => nodeList.replicasOf(nodeList.self.id).length;
  const [first] = nodeLists
    .filter(([, { self }]) => self.ranges.length > 0)
    .sort(([, a], [, b]) => replicaCount(a) - replicaCount(b));
  if (first) return first[0];
  throw new SlotwiseError('UNREACHABLE', 'No primary that owns slots answers.', { outcome: 'not-applied' });
}

async function forget(node: AdminNode, leaver: AdminNode): Promise<void> {
  try {
    await node.call('CLUSTER', 'FORGET', leaver.id);
  } catch (error) {
    // From Redis 7.2 on, the other nodes pass the news along and may get there first.
    if ((await readNodeList(node)).entry(leaver.id)) throw error;
  }
}

/** Meeting every node at once is seconds quicker than leaving it to gossip. */
async function introduce(newcomer: AdminNode, others: readonly AdminNode[]): Promise<void> {
  await Promise.all(
    others.map(async (other) => {
      const { address, busPort } = (await readNodeList(other)).self;
      // MEET takes no name, and a node that has met nobody does not know its own address.
      const ip = isIP(address.host) ? address.host : await other.ip();
      await newcomer.call('CLUSTER', 'MEET', ip, address.port, busPort);
    }),
  );
}

async function replicate(replica: AdminNode, primary: AdminNode): Promise<void> {
  await replica.call('CLUSTER', 'REPLICATE', primary.id);
  await awaitReplication(replica);
}

export async function requireEmpty(node: AdminNode): Promise<void> {
  const { entries, self } = await readNodeList(node);
  if (entries.length > 1 || self.ranges.length > 0) throw node.refusal('is already part of a cluster');
  if ((await countAllKeys(node)) > 0) throw node.refusal('holds keys, and only an empty node can join');
}

export async function requirePrimary(node: AdminNode): Promise<void> {
  if ((await readNodeList(node)).self.primaryId) throw node.refusal('is a replica, and this needs a primary');
}
