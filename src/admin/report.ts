import { findStaleNews } from './agreement';
import { sum } from './balance';
import { findOutage } from './health';
import { countKeys } from './keyspace';
import type { Member } from './member';
import { type NodeName, nameOf } from './roster';
import { countSlots, describeSlots, type SlotRange } from './slot-ranges';
import { type SlotState, type Survey, surveyCluster } from './survey';
import { countsAsFailing, type Views } from './view';

export interface ReplicaReport extends NodeName {
  /** Whether it answers, and its link to its primary is up. */
  linked: boolean;
  /** How much of its primary's replication stream it has yet to apply. */
  lagBytes: number | null;
}

/** The figures are `null` for a primary that does not answer. */
export interface ShardReport extends NodeName {
  slots: number;
  ranges: SlotRange[];
  keys: number | null;
  memoryBytes: number | null;
  replicas: ReplicaReport[];
}

export interface Problem {
  kind: 'uncovered' | 'open' | 'disagreement' | 'failing' | 'replication' | 'stray-keys';
  message: string;
}

export interface Report {
  healthy: boolean;
  /** In the order of their first slots. */
  shards: ShardReport[];
  problems: Problem[];
}

export async function checkCluster(members: readonly Member[]): Promise<Report> {
  const survey = await surveyCluster(members);
  const { views } = survey;
  const shards = await readShards(members, views);
  const about = (kind: Problem['kind'], messages: (string | undefined)[]): Problem[] =>
    messages.flatMap((message) => (message ? { kind, message } : []));
  const unlinked = shards.flatMap(({ replicas }) => replicas).filter(({ linked }) => !linked);
  const outages = await Promise.all(Array.from(views.keys(), findOutage));
  const problems = [
    ...about('failing', [...members.map((member) => findFailure(views, member)), outages.find(Boolean)]),
    ...about('uncovered', [
      among(survey, ({ claimants }) => claimants.length === 0, 'No running primary serves'),
    ]),
    ...about('open', findOpenSlots(survey)),
    ...about('disagreement', [
      among(survey, ({ believed }) => believed.size > 1, 'The nodes differ on who owns') ??
        findStaleNews(views),
    ]),
    ...about(
      'replication',
      unlinked.map(({ address }) => `${address} has no link to its primary`),
    ),
    ...about('stray-keys', findStrays(survey)),
  ];
  return { healthy: problems.length === 0, shards, problems };
}

async function readShards(members: readonly Member[], views: Views): Promise<ShardReport[]> {
  const nodes = await Promise.all(
    members.map(async (member) => {
      const own = views.get(member)?.self;
      const entry = own ?? [...views.values()].map((view) => view.entry(member.id)).find(Boolean);
      const [info, keys] = own ? await Promise.all([member.fields('INFO'), countKeys(member)]) : [];
      return { member, primaryId: entry?.primaryId, ranges: entry?.ranges ?? [], info, keys };
    }),
  );
  const shards = nodes
    .filter(({ primaryId }) => !nodes.some(({ member }) => member.id === primaryId))
    .map(
      ({ member, ranges, info, keys }): ShardReport => ({
        ...nameOf(member),
        slots: countSlots(ranges),
        ranges,
        keys: keys ?? null,
        memoryBytes: info ? Number(info.used_memory) : null,
        replicas: nodes
          .filter(({ primaryId }) => primaryId === member.id)
          .map((replica) => {
            const linked = replica.info?.master_link_status === 'up';
            const lag = Number(info?.master_repl_offset) - Number(replica.info?.slave_repl_offset);
            return { ...nameOf(replica.member), linked, lagBytes: linked && info ? Math.max(lag, 0) : null };
          }),
      }),
    );
  const firstSlot = ({ ranges }: ShardReport): number => ranges[0]?.[0] ?? Number.MAX_SAFE_INTEGER;
  return shards.sort((a, b) => firstSlot(a) - firstSlot(b));
}

function findFailure(views: Views, member: Member): string | undefined {
  if (!views.has(member)) return `${member} (${member.id.slice(0, 8)}) does not answer`;
  const [accuser] = [...views].find(([, view]) => countsAsFailing(view, member)) ?? [];
  return accuser && `${accuser} counts ${member} as failing`;
}

function among({ troubled }: Survey, test: (state: SlotState) => boolean, lead: string): string | undefined {
  const slots = troubled.filter(test).map(({ slot }) => slot);
  return slots.length > 0 ? `${lead} ${describeSlots(slots)}` : undefined;
}

function findOpenSlots({ views, busy }: Survey): string[] {
  const open = [...views].flatMap(([member, { self }]) =>
    (['migrating', 'importing'] as const)
      .filter((state) => !self.primaryId && self[state].size > 0)
      .map((state) => `${member} is ${state} ${describeSlots([...self[state].keys()])}`),
  );
  return [...open, ...busy.map((member) => `${member} is in an atomic migration`)];
}

function findStrays({ views, foreign }: Survey): string[] {
  return [...foreign].flatMap(([member, { bySlot, unlocated }]) => {
    const importing = views.get(member)?.self.importing;
    const keys = unlocated + sum([...bySlot].map(([slot, count]) => (importing?.has(slot) ? 0 : count)));
    return keys > 0
      ? `${member} holds ${keys} ${keys === 1 ? 'key' : 'keys'} in slots that it does not own`
      : [];
  });
}
