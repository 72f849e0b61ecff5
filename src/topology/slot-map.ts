import { type Address, isPort } from '../base/address';
import { fieldsOf } from '../commands';
import type { Reply } from '../protocol/replies';
import { SLOT_COUNT } from '../protocol/slot';

/** A node as a server announces it. */
export interface Member {
  id: string;
  /** Undefined when the server does not know how the node is reached. */
  address: Address | undefined;
  zone?: string | undefined;
}

export interface SlotRange {
  first: number;
  last: number;
  primary: Member;
  replicas: Member[];
}

/** Reads an announced endpoint. An empty host stands for that of the node which was asked; `?` for an unknown one. */
export function endpoint(host: string | null, port: number, asked: Address): Address | undefined {
  return host === '?' || !isPort(port)
    ? undefined
    : { host: host || (asked.announcedHost ?? asked.host), port };
}

/** Reads a reply to `CLUSTER SLOTS`, or throws if it is not one. */
export function parseSlotMap(reply: Reply, asked: Address): SlotRange[] {
  const ranges = list(reply).map((entry): SlotRange => {
    const [first, last, ...nodes] = list(entry);
    const [primary, ...replicas] = nodes.map((node) => parseMember(node, asked));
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
export function standaloneMap(address: Address): SlotRange[] {
  return [{ first: 0, last: SLOT_COUNT - 1, primary: { id: STANDALONE, address }, replicas: [] }];
}

export function isStandalone(ranges: readonly SlotRange[]): boolean {
  return ranges[0]?.primary.id === STANDALONE;
}

export function isSlot(slot: unknown): slot is number {
  return Number.isInteger(slot) && (slot as number) >= 0 && (slot as number) < SLOT_COUNT;
}

function parseMember(entry: Reply, asked: Address): Member {
  const [host, port, id, details] = list(entry);
  const zone = fieldsOf(details).get('availability-zone');
  if ((host !== null && typeof host !== 'string') || typeof port !== 'number') {
    throw new Error('a node has no host and port');
  }
  return {
    id: typeof id === 'string' ? id : '',
    address: endpoint(host, port, asked),
    zone: typeof zone === 'string' ? zone : undefined,
  };
}

function list(reply: Reply): Reply[] {
  if (!Array.isArray(reply)) throw new Error('an array was expected');
  return reply;
}
