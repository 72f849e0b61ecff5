import { type Address, isPort } from '../base/address';
import { fieldsOf } from '../commands';
import type { Reply } from '../protocol/reader';
import { SLOT_COUNT } from '../protocol/slot';

/** A node as a server announces it. */
export interface Member {
  id: string;
  /** Undefined when the server does not know how the node is reached. */
  address: Address | undefined;
  zone?: string | undefined;
}

export interface ServedRange {
  first: number;
  last: number;
  primary: Member;
  replicas: Member[];
  /** Set in a lone server's map if, though it withholds the real one, it says that it is in a cluster. */
  hidesCluster?: boolean;
}

/** No cluster has this many nodes, and each costs the client memory. */
const MOST_NODES = SLOT_COUNT;

/** Whether it is fit to be looked up, and to be shown in a message. */
export function isHost(host: string): boolean {
  return /^[!-~]{0,255}$/.test(host);
}

/** Reads an announced endpoint. An empty host stands for that of the node which was asked; `?` for an unknown one. */
export function endpoint(host: string | null, port: number, asked: Address): Address | undefined {
  return host === '?' || !isHost(host ?? '') || !isPort(port)
    ? undefined
    : { host: host || (asked.announcedHost ?? asked.host), port };
}

/** Reads a reply to `CLUSTER SLOTS`, or throws if it is not one. A node's ranges share one `Member`. */
export function parseSlotMap(reply: Reply, asked: Address): ServedRange[] {
  const members = new Map<string, Member>();
  const ranges = list(reply).map((entry): ServedRange => {
    const [first, last, ...nodes] = list(entry);
    const [primary, ...replicas] = nodes.map((node) => parseMember(node, asked, members));
    if (!isSlot(first) || !isSlot(last) || first > last) throw new Error('a range of slots is out of bounds');
    if (primary === undefined) throw new Error('a range of slots has no primary');
    return { first, last, primary, replicas };
  });
  ranges.sort((a, b) => a.first - b.first);
  if (ranges.some(({ first }, i) => first <= (ranges[i - 1]?.last ?? -1)))
    throw new Error('its ranges overlap');
  return ranges;
}

const STANDALONE = 'standalone';

/** The map of a server that is not part of a cluster. */
export function standaloneMap(address: Address, hidesCluster = false): ServedRange[] {
  return [
    { first: 0, last: SLOT_COUNT - 1, primary: { id: STANDALONE, address }, replicas: [], hidesCluster },
  ];
}

export function isStandalone(ranges: readonly ServedRange[]): boolean {
  return ranges[0]?.primary.id === STANDALONE;
}

export function isSlot(slot: unknown): slot is number {
  return Number.isInteger(slot) && (slot as number) >= 0 && (slot as number) < SLOT_COUNT;
}

function parseMember(entry: Reply, asked: Address, members: Map<string, Member>): Member {
  const [host, port, givenId, details] = list(entry);
  if ((host !== null && typeof host !== 'string') || typeof port !== 'number') {
    throw new Error('a node has no host and port');
  }
  const id = typeof givenId === 'string' ? givenId : '';
  const name = `${id} ${host} ${port}`;
  const known = members.get(name);
  if (known) return known;
  if (members.size === MOST_NODES) throw new Error(`it has more than ${MOST_NODES} nodes`);
  const zone = fieldsOf(details).get('availability-zone');
  const member = {
    id,
    address: endpoint(host, port, asked),
    zone: typeof zone === 'string' ? zone : undefined,
  };
  members.set(name, member);
  return member;
}

function list(reply: Reply): Reply[] {
  if (!Array.isArray(reply)) throw new Error('an array was expected');
  return reply;
}
