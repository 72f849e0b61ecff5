import { SlotwiseError } from '../base/errors';
import { NodeList } from '../topology/node-list';
import type { Member } from './member';

export async function readView(member: Member): Promise<NodeList> {
  return new NodeList(String(await member.call('CLUSTER', 'NODES')));
}

export type Views = Map<Member, NodeList>;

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
