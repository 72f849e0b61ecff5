import type { AdminNode } from './cluster/admin-node';
import { findStaleNews } from './cluster/agreement';
import { type NodeName, nameOf } from './cluster/discovery';
import { findOutage } from './cluster/health';
import { countAllKeys } from './cluster/keyspace';
import { countsAsFailing, type NodeLists } from './cluster/node-lists';
import { countSlots, describeSlots, type SlotRange } from './cluster/slot-ranges';
import { type SlotState, type Survey, surveyCluster } from './repair/survey';
import { sum } from './reshard/balance';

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

export async function checkCluster(nodes: readonly AdminNode[]): Promise<Report> {
  const survey = await surveyCluster(nodes);
  const { nodeLists } = survey;
  const shards = await readShards(nodes, nodeLists);
  const about = (kind: Problem['kind'], messages: (string | undefined)[]): Problem[] =>
    messages.flatMap((message) => (message ? { kind, message } : []));
  const unlinked = shards.flatMap(({ replicas }) => replicas).filter(({ linked }) => !linked);
  const outages = await Promise.all(Array.from(nodeLists.keys(), findOutage));
  const problems = [
    ...about('failing', [...nodes.map((node) => findFailure(nodeLists, node)), outages.find(Boolean)]),
    ...about('uncovered', [
      among(survey, ({ claimants }) => claimants.length === 0, 'No running primary serves'),
    ]),
    ...about('open', findOpenSlots(survey)),
    ...about('disagreement', [
      among(survey, ({ believed }) => believed.size > 1, 'The nodes differ on who owns') ??
        findStaleNews(nodeLists),
    ]),
    ...about(
      'replication',
      unlinked.map(({ address }) => `${address} has no link to its primary`),
    ),
    ...about('stray-keys', findStrays(survey)),
  ];
  return { healthy: problems.length === 0, shards, problems };
}

async function readShards(nodes: readonly AdminNode[], nodeLists: NodeLists): Promise<ShardReport[]> {
  const readings = await Promise.all(
    nodes.map(async (node) => {
      const own = nodeLists.get(node)?.self;
      const entry = own ?? [...nodeLists.values()].map((nodeList) => nodeList.entry(node.id)).find(Boolean);
      const [info, keys] = own ? await Promise.all([node.fields('INFO'), countAllKeys(node)]) : [];
      return { node, primaryId: entry?.primaryId, ranges: entry?.ranges ?? [], info, keys };
    }),
  );
  const shards = readings
    .filter(({ primaryId }) => !readings.some(({ node }) => node.id === primaryId))
    .map(
      ({ node, ranges, info, keys }): ShardReport => ({
        ...nameOf(node),
        slots: countSlots(ranges),
        ranges,
        keys: keys ?? null,
        memoryBytes: info ? Number(info.used_memory) : null,
        replicas: readings
          .filter(({ primaryId }) => primaryId === node.id)
          .map((replica) => {
            const linked = replica.info?.master_link_status === 'up';
            const lag = Number(info?.master_repl_offset) - Number(replica.info?.slave_repl_offset);
            return { ...nameOf(replica.node), linked, lagBytes: linked && info ? Math.max(lag, 0) : null };
          }),
      }),
    );
  const firstSlot = ({ ranges }: ShardReport): number => ranges[0]?.[0] ?? Number.MAX_SAFE_INTEGER;
  return shards.sort((a, b) => firstSlot(a) - firstSlot(b));
}

function findFailure(nodeLists: NodeLists, node: AdminNode): string | undefined {
  if (!nodeLists.has(node)) return `${node} (${node.id.slice(0, 8)}) does not answer`;
  const [accuser] = [...nodeLists].find(([, nodeList]) => countsAsFailing(nodeList, node)) ?? [];
  return accuser && `${accuser} counts ${node} as failing`;
}

function among({ troubled }: Survey, test: (state: SlotState) => boolean, lead: string): string | undefined {
  const slots = troubled.filter(test).map(({ slot }) => slot);
  return slots.length > 0 ? `${lead} ${describeSlots(slots)}` : undefined;
}

function findOpenSlots({ nodeLists, busy }: Survey): string[] {
  const open = [...nodeLists].flatMap(([node, { self }]) =>
    (['migrating', 'importing'] as const)
      .filter((state) => !self.primaryId && self[state].size > 0)
      .map((state) => `${node} is ${state} ${describeSlots([...self[state].keys()])}`),
  );
  return [...open, ...busy.map((node) => `${node} is in an atomic migration`)];
}

function findStrays({ nodeLists, foreign }: Survey): string[] {
  return [...foreign].flatMap(([node, { bySlot, unlocated }]) => {
    const importing = nodeLists.get(node)?.self.importing;
    const keys = unlocated + sum([...bySlot].map(([slot, count]) => (importing?.has(slot) ? 0 : count)));
    return keys > 0
      ? `${node} holds ${keys} ${keys === 1 ? 'key' : 'keys'} in slots that it does not own`
      : [];
  });
}
