import { invalidArgument } from '../base/errors';
import { SLOT_COUNT } from '../protocol/slot';
import { awaitAgreement } from './agreement';
import { evenRanges } from './balance';
import { failover, requirePromotable } from './failover';
import { awaitReplication } from './health';
import { countKeys } from './keyspace';
import type { Member } from './member';
import { createCluster, forgetNode, joinNode, requireEmpty, requirePrimary } from './membership';
import { planDrain } from './move-plans';
import type { CreateOptions, DelNodeOptions } from './options';
import { placeReplicas } from './placement';
import { makePlan, noteAbsent, type Plan, stableViews } from './plan';
import { type FixResult, repairCluster } from './repair';
import { describeSlots, toSlots } from './slot-ranges';
import { surveyCluster } from './survey';
import { readView, slotsOf } from './view';
import { stopIfAborted, waitFor } from './wait';

export async function planCreate(
  members: readonly Member[],
  { replicas = 0, ranges }: CreateOptions,
): Promise<Plan> {
  const primaries = members.length / (1 + replicas);
  if (!Number.isInteger(primaries))
    throw invalidArgument(
      `${members.length} nodes do not divide into shards of 1 primary and ${replicas} replicas.`,
    );
  const twin = members.find(({ id }, i) => members.findIndex((other) => other.id === id) !== i);
  if (twin) throw invalidArgument(`${twin} is the same server as another address in the list.`);
  const shares = ranges ?? evenRanges(primaries);
  if (shares.length !== primaries)
    throw invalidArgument(
      `The slot ranges are for ${shares.length} primaries, but the nodes make ${primaries}.`,
    );
  const slots = toSlots(shares.flat());
  if (slots.length !== SLOT_COUNT || new Set(slots).size !== SLOT_COUNT)
    throw invalidArgument('The slot ranges must hold every slot once.');
  await Promise.all(members.map(requireEmpty));

  const hostOf = ({ address }: Member): string => address.host;
  const shards = placeReplicas(members, primaries, hostOf).map((shard, i) => ({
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
  members: readonly Member[],
  newcomer: Member,
  primary?: Member,
): Promise<Plan> {
  await requireEmpty(newcomer);
  if (members.some(({ id }) => id === newcomer.id)) throw newcomer.refusal('is already part of the cluster');
  if (primary) await requirePrimary(primary);
  const role = primary
    ? `a replica of ${primary}`
    : "a primary with no slots, and the cluster's function libraries";
  const outline = { steps: [`Add ${newcomer} as ${role}`], notes: await noteAbsent(members) };
  return makePlan(outline, () => joinNode(members, newcomer, primary));
}

export async function planDelNode(
  members: readonly Member[],
  leaver: Member,
  { drain, ...settings }: DelNodeOptions,
): Promise<Plan<FixResult>> {
  const { views, foreign, busy } = await surveyCluster(members);
  const isUp = views.has(leaver);
  if (!isUp && [...views.values()].some((view) => view.entry(leaver.id)?.ranges.length))
    throw leaver.refusal('does not answer and still owns slots; let a replica take over, or see fix');
  if (
    busy.includes(leaver) ||
    [...views.values()].some(({ self }) => [...self.migrating.values()].includes(leaver.id))
  )
    throw leaver.refusal('is in the middle of a migration; fix finishes that');
  const slots = slotsOf(views, leaver);
  const strays = foreign.get(leaver);
  const hasStrays = strays !== undefined && strays.unlocated + strays.bySlot.size > 0;
  if (!drain && (slots.length > 0 || hasStrays))
    throw leaver.refusal(
      `holds ${slots.length > 0 ? describeSlots(slots) : 'keys'}; drain it to move them first`,
    );
  const draining =
    slots.length > 0 ? await planDrain(await stableViews(members), leaver, settings) : undefined;

  const orphans = [...views].filter(([, { self }]) => self.primaryId === leaver.id);
  const steps = [
    ...(hasStrays ? [`Bring the stray keys on ${leaver} to their owners, as fix does`] : []),
    ...(draining?.steps ?? []),
    ...orphans.map(([replica]) => `Find its replica ${replica} another primary`),
    `Have every node forget ${leaver} (${leaver.id.slice(0, 8)})`,
    ...(isUp ? [`Reset ${leaver} to an empty node with a new id, and leave it running`] : []),
  ];
  const notes = [
    ...(draining?.notes ?? []),
    ...(await noteAbsent(members.filter((member) => member !== leaver))),
  ];
  if (!isUp)
    notes.push(`${leaver} does not answer. Delete its cluster configuration file before it starts again.`);

  return makePlan({ steps, notes, moves: draining?.moves ?? [] }, async (options) => {
    const result = hasStrays
      ? await repairCluster(members, {
          signal: options.signal,
          migrateTimeoutMs: settings.migrateTimeoutMs,
        })
      : { conflicts: [] };
    await draining?.run(options);
    stopIfAborted(options.signal);
    await forgetNode(members, leaver);
    // The others ignore a forgotten id for one minute only. After a hard reset it is gone for good.
    if (isUp) await reset(leaver);
    // The servers may have moved these by themselves, when the leaver lost its last slot.
    for (const [orphan] of orphans) await awaitReplication(orphan);
    return result;
  });
}

/** The server refuses to reset a primary that holds keys, and keys that moved atomically take a while to go. */
async function reset(leaver: Member): Promise<void> {
  await waitFor(`${leaver} to be empty`, async () =>
    (await readView(leaver)).self.primaryId || (await countKeys(leaver)) === 0
      ? undefined
      : 'it still holds keys',
  );
  await leaver.call('CLUSTER', 'RESET', 'HARD');
}

export async function planFailover(members: readonly Member[], replica: Member): Promise<Plan> {
  const primary = requirePromotable(await awaitAgreement(members), replica);
  const steps = [`Promote ${replica}, and make its primary ${primary} its replica`];
  const notes = ['The shard pauses its writes until the replica has them all.'];
  return makePlan({ steps, notes }, () => failover(members, replica));
}
