import { SlotwiseError } from '../../base/errors';
import { SilenceTimer } from '../../base/stalls';
import { type NodeEntry, NodeList } from '../../topology/cluster-nodes';
import type { AdminNode } from './admin-node';
import { toSlots } from './slot-ranges';

export async function readNodeList(node: AdminNode): Promise<NodeList> {
  return new NodeList(String(await node.call('CLUSTER', 'NODES')));
}

export type NodeLists = Map<AdminNode, NodeList>;

/** The primaries among them, by their own account. */
export function primariesOf(nodeLists: NodeLists): AdminNode[] {
  return [...nodeLists].filter(([, { self }]) => !self.primaryId).map(([node]) => node);
}

export function slotsOf(nodeLists: NodeLists, node: AdminNode): number[] {
  return toSlots(nodeLists.get(node)?.self.ranges ?? []);
}

export function holdingsOf(nodeLists: NodeLists): Map<AdminNode, number[]> {
  return new Map(primariesOf(nodeLists).map((node) => [node, slotsOf(nodeLists, node)]));
}

/** Whether the node that gave this list suspects `node` to be down, or knows it. */
export function countsAsFailing(nodeList: NodeList, node: AdminNode): boolean {
  return nodeList.entry(node.id)?.flags.some((flag) => flag.startsWith('fail')) ?? false;
}

const REACH_TIMEOUT_MS = 3000;

/** The node lists of the nodes that can be reached, in the order given. There is at least one. */
export async function readNodeLists(nodes: readonly AdminNode[]): Promise<NodeLists> {
  let timer: SilenceTimer | undefined;
  const silence = new Promise<undefined>((resolve) => {
    timer = new SilenceTimer(REACH_TIMEOUT_MS, () => resolve(undefined));
  });
  const answers = await Promise.all(
    nodes.map(async (node) => {
      const nodeList = await Promise.race([readNodeList(node).catch(unlessUnreachable), silence]);
      // A new node may have taken a dead one's address.
      return nodeList?.self.id === node.id ? [[node, nodeList] as const] : [];
    }),
  ).finally(() => timer?.cancel());
  const nodeLists = new Map(answers.flat());
  if (nodeLists.size > 0) return nodeLists;
  throw new SlotwiseError('UNREACHABLE', 'No node of the cluster answers.', { outcome: 'not-applied' });
}

function unlessUnreachable(error: unknown): undefined {
  if (error instanceof SlotwiseError && UNREACHABLE.has(error.code)) return undefined;
  throw error;
}

const UNREACHABLE = new Set(['CONNECTION_LOST', 'TIMEOUT', 'LOADING']);

/** Where nodes differ on a slot's owner, the highest epoch will prevail. */
export function newestClaim(nodeLists: NodeLists, slot: number): NodeEntry | undefined {
  const claims = [...nodeLists.values()].flatMap((nodeList) => nodeList.ownerOf(slot) ?? []);
  return claims.sort((a, b) => b.epoch - a.epoch)[0];
}
