import { SlotwiseError } from '../base/errors';
import { SilenceTimer } from '../base/stalls';
import { type NodeEntry, NodeList } from '../topology/cluster-nodes';
import type { Member } from './member';
import { toSlots } from './slot-ranges';

export async function readView(member: Member): Promise<NodeList> {
  return new NodeList(String(await member.call('CLUSTER', 'NODES')));
}

export type Views = Map<Member, NodeList>;

/** The primaries among them, by their own account. */
export function primariesOf(views: Views): Member[] {
  return [...views].filter(([, { self }]) => !self.primaryId).map(([member]) => member);
}

export function slotsOf(views: Views, member: Member): number[] {
  return toSlots(views.get(member)?.self.ranges ?? []);
}

export function holdingsOf(views: Views): Map<Member, number[]> {
  return new Map(primariesOf(views).map((member) => [member, slotsOf(views, member)]));
}

/** Whether the node whose view this is suspects `member` to be down, or knows it. */
export function countsAsFailing(view: NodeList, member: Member): boolean {
  return view.entry(member.id)?.flags.some((flag) => flag.startsWith('fail')) ?? false;
}

const REACH_TIMEOUT_MS = 3000;

/** The views of the members that can be reached, in the order given. There is at least one. */
export async function readViews(members: readonly Member[]): Promise<Views> {
  let timer: SilenceTimer | undefined;
  const silence = new Promise<undefined>((resolve) => {
    timer = new SilenceTimer(REACH_TIMEOUT_MS, () => resolve(undefined));
  });
  const answers = await Promise.all(
    members.map(async (member) => {
      const view = await Promise.race([readView(member).catch(unlessUnreachable), silence]);
      // A new node may have taken a dead one's address.
      return view?.self.id === member.id ? [[member, view] as const] : [];
    }),
  ).finally(() => timer?.cancel());
  const views = new Map(answers.flat());
  if (views.size > 0) return views;
  throw new SlotwiseError('UNREACHABLE', 'No node of the cluster answers.', { outcome: 'not-applied' });
}

function unlessUnreachable(error: unknown): undefined {
  if (error instanceof SlotwiseError && UNREACHABLE.has(error.code)) return undefined;
  throw error;
}

const UNREACHABLE = new Set(['CONNECTION_LOST', 'TIMEOUT', 'LOADING']);

/** Where nodes differ on a slot's owner, the highest epoch will prevail. */
export function newestClaim(views: Views, slot: number): NodeEntry | undefined {
  const claims = [...views.values()].flatMap((view) => view.ownerOf(slot) ?? []);
  return claims.sort((a, b) => b.epoch - a.epoch)[0];
}
