import { type Address, parseAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import type { Member } from './member';
import type { SlotRange } from './slot-ranges';

/** One line of `CLUSTER NODES`. */
export interface NodeEntry {
  id: string;
  /** As announced. A node that has met no other may leave its own host empty. */
  address: Address;
  busPort: number;
  flags: string[];
  /** Set on a replica. */
  primaryId: string | undefined;
  epoch: number;
  ranges: SlotRange[];
  /** Slots that are migrating or importing. A node lists only its own. */
  openSlots: number[];
}

/** What one node believes about the cluster. */
export class View {
  readonly entries: NodeEntry[];

  constructor(clusterNodes: string) {
    this.entries = clusterNodes.trim().split('\n').map(parseEntry);
  }

  get self(): NodeEntry {
    return this.entries.find(({ flags }) => flags.includes('myself')) as NodeEntry;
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
  const [id = '', endpoint = '', flags = '', primaryId, , , epoch, , ...slots] = line.trim().split(' ');
  const [address = '', busPort] = endpoint.split(/[@,]/);
  return {
    id,
    address: parseAddress(address),
    busPort: Number(busPort),
    flags: flags.split(','),
    primaryId: primaryId === '-' ? undefined : primaryId,
    epoch: Number(epoch),
    ranges: slots.filter((text) => !text.startsWith('[')).map(parseRange),
    openSlots: slots.filter((text) => text.startsWith('[')).map((text) => Number.parseInt(text.slice(1), 10)),
  };
}

function parseRange(text: string): SlotRange {
  const [first, last = first] = text.split('-');
  return [Number(first), Number(last)];
}

export async function readView(member: Member): Promise<View> {
  return new View(String(await member.call('CLUSTER', 'NODES')));
}

export type Views = Map<Member, View>;

const REACH_TIMEOUT_MS = 3000;

/** The views of the members that can be reached, in the order given. There is at least one. */
export async function readViews(members: readonly Member[]): Promise<Views> {
  let timer: NodeJS.Timeout | undefined;
  const silence = new Promise<undefined>((resolve) => {
    // The extra turn lets replies be read first, if it was our own event loop that stalled.
    timer = setTimeout(() => setImmediate(resolve, undefined), REACH_TIMEOUT_MS);
  });
  const answers = await Promise.all(
    members.map(async (member) => {
      const view = await Promise.race([readView(member).catch(unlessUnreachable), silence]);
      return view ? [[member, view] as const] : [];
    }),
  ).finally(() => clearTimeout(timer));
  const views = new Map(answers.flat());
  if (views.size > 0) return views;
  throw new SlotwiseError('UNREACHABLE', 'No node of the cluster answers.', { outcome: 'not-applied' });
}

function unlessUnreachable(error: unknown): undefined {
  if (error instanceof SlotwiseError && UNREACHABLE.has(error.code)) return undefined;
  throw error;
}

const UNREACHABLE = new Set(['CONNECTION_LOST', 'TIMEOUT', 'LOADING']);
