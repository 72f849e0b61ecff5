import { type Address, isPort, parseAddress } from '../base/address';
import { isHost, isSlot } from './cluster-slots';

/** One line of `CLUSTER NODES`. */
export interface NodeEntry {
  id: string;
  /** As announced. A node that has met no other may leave its own host empty. */
  address: Address;
  hostname: string | undefined;
  busPort: number;
  flags: string[];
  /** Set on a replica. */
  primaryId: string | undefined;
  /** When it last answered a ping, and whether the link to it is up. */
  pongAt: number;
  linked: boolean;
  epoch: number;
  ranges: [first: number, last: number][];
  /** The slots that are leaving it and coming to it, with the other node's id. A node lists only its own. */
  migrating: Map<number, string>;
  importing: Map<number, string>;
}

/**
 * What one node believes about the cluster. Unlike the slot map, it shows migrations, and a primary that
 * is importing its first slot.
 */
export class NodeList {
  readonly entries: NodeEntry[];
  readonly self: NodeEntry;

  /** Throws if the text is not a reply to `CLUSTER NODES`. */
  constructor(clusterNodes: string) {
    this.entries = clusterNodes.trim().split('\n').map(parseEntry);
    const self = this.entries.find(({ flags }) => flags.includes('myself'));
    if (self === undefined || !this.entries.every(isSound))
      throw new Error('it is not of the form that CLUSTER NODES gives');
    this.self = self;
  }

  /** Whether the slot is migrating from or to the node whose list this is. */
  isOpen(slot: number): boolean {
    const { migrating, importing } = this.self;
    return migrating.has(slot) || importing.has(slot);
  }

  entry(id: string): NodeEntry | undefined {
    return this.entries.find((entry) => entry.id === id);
  }

  ownerOf(slot: number): NodeEntry | undefined {
    return this.entries.find(({ ranges }) => ranges.some(([first, last]) => first <= slot && slot <= last));
  }

  replicasOf(id: string): NodeEntry[] {
    return this.entries.filter(({ primaryId }) => primaryId === id);
  }
}

function parseEntry(line: string): NodeEntry {
  const [id = '', endpoint = '', flags = '', primaryId, , pongAt, epoch, link, ...slots] = line
    .trim()
    .split(' ');
  const [address = '', busPort, hostname] = endpoint.split(/[@,]/);
  return {
    id,
    address: parseAddress(address),
    hostname: hostname || undefined,
    busPort: Number(busPort),
    flags: flags.split(','),
    primaryId: primaryId === '-' ? undefined : primaryId,
    pongAt: Number(pongAt),
    linked: link === 'connected',
    epoch: Number(epoch),
    ranges: slots.filter((text) => !text.startsWith('[')).map(parseRange),
    migrating: openSlots(slots, '->-'),
    importing: openSlots(slots, '-<-'),
  };
}

/** A node whose address is not known has port 0. */
function isSound({ address: { host, port }, hostname = '', epoch, ranges }: NodeEntry): boolean {
  const hasSlots = ranges.every(([first, last]) => isSlot(first) && isSlot(last) && first <= last);
  return hasSlots && epoch >= 0 && isHost(host) && isHost(hostname) && (port === 0 || isPort(port));
}

function parseRange(text: string): [number, number] {
  const [first, last = first] = text.split('-');
  return [Number(first), Number(last)];
}

function openSlots(slots: string[], arrow: string): Map<number, string> {
  const ends = slots.filter((text) => text.includes(arrow)).map((text) => text.slice(1, -1).split(arrow));
  return new Map(ends.map(([slot, id = '']) => [Number(slot), id]));
}
