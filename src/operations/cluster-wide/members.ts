import { isIP } from 'node:net';
import { type Address, formatAddress, isPort } from '../../base/address';
import type { SlotwiseError } from '../../base/errors';
import { clearTimeout, setTimeout } from '../../base/timers';
import { type CommandSpec, lookup, resolve } from '../../commands';
import type { Node } from '../../nodes/node';
import { chain, Frame } from '../../protocol/encode';
import { errorCode, type RawReply } from '../../protocol/reader';
import { SLOT_COUNT, tagFor } from '../../protocol/slot';
import { type NodeEntry, NodeList } from '../../topology/cluster-nodes';
import { mapWithheld, notStandalone } from '../../topology/fetch-map';
import { unsupported } from '../command';
import { type CallContext, mapLoaded, type withDeadline } from '../context';
import { sendToNode } from '../node-call';

/** How long an answer may take before the cluster is asked again who its nodes are. */
const RECHECK_MS = 250;
const SAMPLED_SLOTS = 8;
const ABSENT = ['fail', 'fail?', 'handshake', 'noaddr'];

/** `CLUSTER NODES` from this node or from any primary, on behalf of `command`. Nothing if the server has no cluster. */
export async function fetchNodeList(
  context: CallContext,
  command: string,
  node?: Address,
): Promise<NodeList | undefined> {
  const { topology } = context.router;
  if (topology.hasOneSlot) return checkAlone(context, command);
  if (topology.standalone) return mapLoaded(context, command).then(() => undefined);
  const spec = { ...resolve(lookup('CLUSTER') as CommandSpec, ['NODES']), name: command };
  let list: NodeList | undefined;
  // Read as it arrives, so that what is no list fails the call as any unreadable reply does.
  const afterReply = (reply: RawReply): RawReply => {
    if (!(reply instanceof Error)) list = new NodeList(String(reply));
    return reply;
  };
  try {
    await sendToNode(context, node, spec, new Frame('CLUSTER', ['NODES']), { afterReply });
    return topology.standalone ? undefined : list;
  } catch (error) {
    const { code } = error as SlotwiseError;
    if (code === 'ERR' ? topology.loaded : code === 'NOPERM' && topology.standalone) return undefined;
    throw error;
  }
}

/** Throws if the server that the option `standalone` names serves only some slots, and so cannot answer for all keys. */
async function checkAlone(context: CallContext, command: string): Promise<undefined> {
  const spec = { ...(lookup('EXISTS') as CommandSpec), name: command };
  const [first, ...rest] = Array.from(
    { length: SAMPLED_SLOTS },
    (_, i) => new Frame('EXISTS', [`{${tagFor(Math.floor((i * (SLOT_COUNT - 1)) / (SAMPLED_SLOTS - 1)))}}`]),
  );
  const afterReply = (replies: RawReply): RawReply =>
    Number((replies as RawReply[]).some((reply) => reply instanceof Error && errorCode(reply) === 'MOVED'));
  if (await sendToNode(context, undefined, spec, chain(first as Frame, rest), { afterReply }))
    throw notStandalone(context.router.topology.seeds[0] as Node);
}

/** Whether a node holds data, or may. A failed one counts only while it has slots. */
export function isPresent({ ranges, flags, address }: NodeEntry): boolean {
  return ranges.length > 0 || (isPort(address.port) && !flags.some((flag) => ABSENT.includes(flag)));
}

/** How to reach a listed node: as the slot map says or, if it is not there, in the manner of those that are. */
export function addressOf(
  { router: { topology } }: CallContext,
  { id, address, hostname }: NodeEntry,
): Address {
  const known = topology.nodeWithId(id);
  if (known) return known.address;
  const usesNames = [...topology.ids.keys()].some(
    (node) => !isIP(node.address.announcedHost ?? node.address.host),
  );
  const host = hostname && (usesNames || address.host === '') ? hostname : address.host;
  return topology.reach({ host, port: address.port });
}

export type Audience = 'primaries' | 'all';

/** The address of each such node in the slot map. One that several share is there several times. */
export function nodesInMap({ router: { topology } }: CallContext, audience: Audience): Address[] {
  return [...topology.shards.values()]
    .flatMap(({ primary, replicas }) => (audience === 'all' ? [primary, ...replicas] : [primary]))
    .flatMap((node) => Array.from(topology.membership.idsAt(node) ?? [''], () => node.address));
}

/** Throws unless a command without keys can be sent to each of the cluster's nodes, which are at these addresses. */
export function checkReach({ router: { topology } }: CallContext, nodes: Address[], command: string): void {
  if (topology.hidesCluster)
    throw mapWithheld(topology.seeds[0] as Node, 'says that it is in cluster mode', command);
  const seen = new Set<string>();
  const shared = nodes.map(formatAddress).find((label) => seen.has(label) || !seen.add(label));
  if (shared === undefined) return;
  throw unsupported(
    command,
    `${command} must reach each node, but several announce ${shared}, and nothing says which of them answers there. ` +
      'Give each its own address or, if a proxy there answers for all, use the option standalone',
  );
}

/**
 * The answer, or nothing if it is slow and there is still time to look at the cluster again. It is waited for twice as
 * long for each of the earlier `misses`, or one that always takes a while would never be had.
 */
export async function unlessSlow<T extends object>(
  answer: Promise<T>,
  { router: { topology }, deadline }: ReturnType<typeof withDeadline>,
  misses = 0,
): Promise<T | undefined> {
  const source = topology.anyPrimary();
  const waitMs = topology.patienceWith(source ? [source] : [], RECHECK_MS) * 2 ** misses;
  if (deadline.leftMs() < 2 * waitMs) return answer;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), waitMs).unref();
  });
  // A timer left running would keep the answer in memory.
  return Promise.race([answer, late]).finally(() => clearTimeout(timer));
}
