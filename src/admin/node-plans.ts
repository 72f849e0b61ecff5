import { invalidArgument } from '../base/errors';
import { SLOT_COUNT } from '../protocol/slot';
import type { AdminNode } from './cluster/admin-node';
import { awaitAgreement } from './cluster/agreement';
import { failover, requirePromotable } from './cluster/failover';
import { awaitReplication } from './cluster/health';
import { countAllKeys } from './cluster/keyspace';
import { createCluster, forgetNode, joinNode, requireEmpty, requirePrimary } from './cluster/membership';
import { readNodeList, slotsOf } from './cluster/node-lists';
import { stopIfAborted, waitFor } from './cluster/poll';
import { describeSlots, toSlots } from './cluster/slot-ranges';
import type { CreateOptions, DelNodeOptions } from './options';
import { makePlan, noteAbsent, type Plan, stableNodeLists } from './plan';
import { type FixResult, repairCluster } from './repair/repair';
import { surveyCluster } from './repair/survey';
import { evenRanges, sum } from './reshard/balance';
import { planDrain } from './reshard/move-plans';

export async function planCreate(
  nodes: readonly AdminNode[],
  { replicas = 0, ranges }: CreateOptions,
): Promise<Plan> {
  const primaries = nodes.length / (1 + replicas);
  if (!Number.isInteger(primaries))
    throw invalidArgument(
      `${nodes.length} nodes do not divide into shards of 1 primary and ${replicas} replicas.`,
    );
  const twin = nodes.find(({ id }, i) => nodes.findIndex((other) => other.id === id) !== i);
  if (twin) throw invalidArgument(`${twin} is the same server as another address in the list.`);
  const shares = ranges ?? evenRanges(primaries);
  if (shares.length !== primaries)
    throw invalidArgument(
      `The slot ranges are for ${shares.length} primaries, but the nodes make ${primaries}.`,
    );
  const slots = toSlots(shares.flat());
  if (slots.length !== SLOT_COUNT || new Set(slots).size !== SLOT_COUNT)
    throw invalidArgument('The slot ranges must hold every slot once.');
  await Promise.all(nodes.map(requireEmpty));

  const hostOf = ({ address }: AdminNode): string => address.host;
  const shards = placeReplicas(nodes, primaries, hostOf).map((shard, i) => ({
    ...shard,
    slots: shares[i] ?? [],
  }));
  const steps = shards.flatMap(({ primary, replicas, slots }) => [
    `Make ${primary} the primary of ${describeSlots(toSlots(slots))}`,
    ...replicas.map((replica) => `Make ${replica} a replica of ${primary}`),
  ]);
  const notes = shards
    .filter(({ primary, replicas }) => replicas.map(hostOf).includes(hostOf(primary)))
    .map(({ primary }) => `${primary} shares its host with a replica of its own.`);
  if (primaries < 3) notes.push('With fewer than three primaries, a cluster cannot fail over by itself.');
  return makePlan({ steps, notes }, () => createCluster(shards));
}

export async function planAddNode(
  nodes: readonly AdminNode[],
  newcomer: AdminNode,
  primary?: AdminNode,
): Promise<Plan> {
  await requireEmpty(newcomer);
  if (nodes.some(({ id }) => id === newcomer.id)) throw newcomer.refusal('is already part of the cluster');
  if (primary) await requirePrimary(primary);
  const role = primary
    ? `a replica of ${primary}`
    : "a primary with no slots, and the cluster's function libraries";
  const outline = { steps: [`Add ${newcomer} as ${role}`], notes: await noteAbsent(nodes) };
  return makePlan(outline, () => joinNode(nodes, newcomer, primary));
}

export async function planDelNode(
  nodes: readonly AdminNode[],
  leaver: AdminNode,
  { drain, ...settings }: DelNodeOptions,
): Promise<Plan<FixResult>> {
  const { nodeLists, foreign, busy } = await surveyCluster(nodes);
  const isUp = nodeLists.has(leaver);
  if (!isUp && [...nodeLists.values()].some((nodeList) => nodeList.entry(leaver.id)?.ranges.length))
    throw leaver.refusal('does not answer and still owns slots; let a replica take over, or see fix');
  if (
    busy.includes(leaver) ||
    [...nodeLists.values()].some(({ self }) => [...self.migrating.values()].includes(leaver.id))
  )
    throw leaver.refusal('is in the middle of a migration; fix finishes that');
  const slots = slotsOf(nodeLists, leaver);
  const strays = foreign.get(leaver);
  const hasStrays = strays !== undefined && strays.unlocated + strays.bySlot.size > 0;
  if (!drain && (slots.length > 0 || hasStrays))
    throw leaver.refusal(
      `holds ${slots.length > 0 ? describeSlots(slots) : 'keys'}; drain it to move them first`,
    );
  const draining =
    slots.length > 0 ? await planDrain(await stableNodeLists(nodes), leaver, settings) : undefined;

  const orphans = [...nodeLists].filter(([, { self }]) => self.primaryId === leaver.id);
  const steps = [
    ...(hasStrays ? [`Bring the stray keys on ${leaver} to their owners, as fix does`] : []),
    ...(draining?.steps ?? []),
    ...orphans.map(([replica]) => `Find its replica ${replica} another primary`),
    `Have every node forget ${leaver} (${leaver.id.slice(0, 8)})`,
    ...(isUp ? [`Reset ${leaver} to an empty node with a new id, and leave it running`] : []),
  ];
  const notes = [...(draining?.notes ?? []), ...(await noteAbsent(nodes.filter((node) => node !== leaver)))];
  if (!isUp)
    notes.push(`${leaver} does not answer. Delete its cluster configuration file before it starts again.`);

  return makePlan({ steps, notes, moves: draining?.moves ?? [] }, async (options) => {
    const result = hasStrays
      ? await repairCluster(nodes, {
          signal: options.signal,
          migrateTimeoutMs: settings.migrateTimeoutMs,
        })
      : { conflicts: [] };
    await draining?.run(options);
    stopIfAborted(options.signal);
    await forgetNode(nodes, leaver);
    // The others ignore a forgotten id for one minute only. After a hard reset it is gone for good.
    if (isUp) await reset(leaver);
    // The servers may have moved these by themselves, when the leaver lost its last slot.
    for (const [orphan] of orphans) await awaitReplication(orphan);
    return result;
  });
}

/** The server refuses to reset a primary that holds keys, and keys that moved atomically take a while to go. */
async function reset(leaver: AdminNode): Promise<void> {
  await waitFor(`${leaver} to be empty`, async () =>
    (await readNodeList(leaver)).self.primaryId || (await countAllKeys(leaver)) === 0
      ? undefined
      : 'it still holds keys',
  );
  await leaver.call('CLUSTER', 'RESET', 'HARD');
}

export async function planFailover(nodes: readonly AdminNode[], replica: AdminNode): Promise<Plan> {
  const primary = requirePromotable(await awaitAgreement(nodes), replica);
  const steps = [`Promote ${replica}, and make its primary ${primary} its replica`];
  const notes = ['The shard pauses its writes until the replica has them all.'];
  return makePlan({ steps, notes }, () => failover(nodes, replica));
}

interface ReplicaSet<Server> {
  primary: Server;
  replicas: Server[];
}

/** Spreads the primaries over the hosts, and keeps replicas off their primary's host where it can. */
export function placeReplicas<Server>(
  nodes: readonly Server[],
  primaries: number,
  hostOf: (node: Server) => string,
): ReplicaSet<Server>[] {
  const sharing = (node: Server, others: readonly Server[]): number =>
    others.filter((other) => hostOf(other) === hostOf(node)).length;
  const turnOf = new Map(nodes.map((node, i) => [node, sharing(node, nodes.slice(0, i))]));
  const spare = nodes.toSorted((a, b) => (turnOf.get(a) as number) - (turnOf.get(b) as number));
  const leaders = spare.splice(0, primaries);
  const shards = leaders.map((primary, i) => ({
    primary,
    replicas: spare.filter((_, j) => j % primaries === i),
  }));

  // Sharing a host with the primary is worse than any amount of sharing one with other replicas.
  const cost = ({ primary, replicas }: ReplicaSet<Server>): number =>
    sharing(primary, replicas) * nodes.length ** 2 +
    sum(replicas.map((replica) => sharing(replica, replicas)));
  const seats = shards.flatMap((shard) => shard.replicas.map((_, index) => ({ shard, index })));
  type Seat = (typeof seats)[number];
  const swap = ({ shard: a, index: i }: Seat, { shard: b, index: j }: Seat): void => {
    [a.replicas[i], b.replicas[j]] = [b.replicas[j] as Server, a.replicas[i] as Server];
  };
  for (let improved = true; improved; ) {
    improved = false;
    for (const a of seats) {
      for (const b of seats) {
        const before = cost(a.shard) + cost(b.shard);
        swap(a, b);
        if (cost(a.shard) + cost(b.shard) < before) improved = true;
        else swap(a, b);
      }
    }
  }
  return shards;
}
