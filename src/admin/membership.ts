import { isIP } from 'node:net';
import { invalidArgument, SlotwiseError } from '../base/errors';
import type { NodeList } from '../topology/cluster-nodes';
import { awaitAgreement } from './agreement';
import { evenRanges } from './balance';
import { awaitHealth, awaitReplication, findOutage } from './health';
import { countKeys } from './keyspace';
import type { Member } from './member';
import { identifyServer } from './server-kind';
import { type SlotRange, toSlots } from './slot-ranges';
import { readView, readViews, type Views } from './view';
import { waitFor } from './wait';

export interface Shard {
  primary: Member;
  replicas: readonly Member[];
  slots?: readonly SlotRange[] | undefined;
}

/** Makes one cluster of empty servers, by default with the slots in equal ranges in the order of `shards`. */
export async function createCluster(shards: readonly Shard[]): Promise<void> {
  if (shards.length === 0) throw invalidArgument('A cluster needs at least one primary.');
  const members = shards.flatMap(({ primary, replicas }) => [primary, ...replicas]);
  await Promise.all(members.map(requireEmpty));

  // Distinct epochs from the start spare the nodes rounds of resolving collisions.
  await Promise.all(
    members.map(async (member, i) => {
      if ((await readView(member)).self.epoch === 0) await member.call('CLUSTER', 'SET-CONFIG-EPOCH', i + 1);
    }),
  );
  const even = evenRanges(shards.length);
  await Promise.all(
    shards.map(({ primary, slots }, i) =>
      primary.call('CLUSTER', 'ADDSLOTS', ...toSlots(slots ?? even[i] ?? [])),
    ),
  );
  await Promise.all(members.map((member, i) => introduce(member, members.slice(0, i))));
  await awaitAgreement(members);
  await Promise.all(shards.flatMap(({ primary, replicas }) => replicas.map((r) => replicate(r, primary))));
  await awaitHealth(members);
}

/** Adds an empty server, as a replica of `replicaOf` or else as a primary with no slots. */
export async function joinNode(
  members: readonly Member[],
  newcomer: Member,
  replicaOf?: Member,
): Promise<void> {
  await requireEmpty(newcomer);
  if (replicaOf) await requirePrimary(replicaOf);
  const views = await readViews(members);
  if (!replicaOf) await copyFunctions(views, newcomer);
  const reachable = [...views.keys()];
  const enlarged = [...reachable, newcomer];
  await introduce(newcomer, reachable);
  await awaitAgreement(enlarged);
  if (replicaOf) {
    await replicate(newcomer, replicaOf);
    await awaitHealth(enlarged);
  } else {
    await waitFor('the new node to serve', () => findOutage(newcomer));
  }
}

/** Libraries reach replicas by replication, but no migration carries them to another primary. */
async function copyFunctions(views: Views, newcomer: Member): Promise<void> {
  const [donor] = [...views].find(([, { self }]) => self.ranges.length > 0) ?? [];
  if (!donor || Number.parseInt((await identifyServer(donor)).version, 10) < 7) return;
  if (((await donor.call('FUNCTION', 'LIST')) as unknown[]).length === 0) return;
  const libraries = (await donor.callBuffers('FUNCTION', 'DUMP')) as Buffer;
  await newcomer.call('FUNCTION', 'RESTORE', libraries, 'REPLACE');
}

/** Takes a node that owns no slots out of the cluster. Its replicas go to the primaries that have fewest. */
export async function forgetNode(members: readonly Member[], leaver: Member): Promise<void> {
  const views = await awaitAgreement(members);
  if ([...views.values()].some((view) => view.entry(leaver.id)?.ranges.length))
    throw leaver.refusal('still owns slots; move them first');
  views.delete(leaver);
  const staying = [...views.keys()];

  for (const [orphan, { self }] of views) {
    if (self.primaryId !== leaver.id) continue;
    await replicate(orphan, await leastReplicated(staying));
  }
  await awaitAgreement(staying);
  await Promise.all(staying.map((member) => forget(member, leaver)));
}

async function leastReplicated(members: readonly Member[]): Promise<Member> {
  const views = [...(await awaitAgreement(members))];
  const replicaCount = (view: NodeList): number => view.replicasOf(view.self.id).length;
  const [first] = views
    .filter(([, { self }]) => self.ranges.length > 0)
    .sort(([, a], [, b]) => replicaCount(a) - replicaCount(b));
  if (first) return first[0];
  throw new SlotwiseError('UNREACHABLE', 'No primary that owns slots answers.', { outcome: 'not-applied' });
}

async function forget(member: Member, leaver: Member): Promise<void> {
  try {
    await member.call('CLUSTER', 'FORGET', leaver.id);
  } catch (error) {
    // From Redis 7.2 on, the other nodes pass the news along and may get there first.
    if ((await readView(member)).entry(leaver.id)) throw error;
  }
}

/** Meeting every node at once is seconds quicker than leaving it to gossip. */
async function introduce(newcomer: Member, others: readonly Member[]): Promise<void> {
  await Promise.all(
    others.map(async (other) => {
      const { address, busPort } = (await readView(other)).self;
      // MEET takes no name, and a node that has met nobody does not know its own address.
      const ip = isIP(address.host) ? address.host : await other.ip();
      await newcomer.call('CLUSTER', 'MEET', ip, address.port, busPort);
    }),
  );
}

async function replicate(replica: Member, primary: Member): Promise<void> {
  await replica.call('CLUSTER', 'REPLICATE', primary.id);
  await awaitReplication(replica);
}

export async function requireEmpty(member: Member): Promise<void> {
  const { entries, self } = await readView(member);
  if (entries.length > 1 || self.ranges.length > 0) throw member.refusal('is already part of a cluster');
  if ((await countKeys(member)) > 0) throw member.refusal('holds keys, and only an empty node can join');
}

export async function requirePrimary(member: Member): Promise<void> {
  if ((await readView(member)).self.primaryId) throw member.refusal('is a replica, and this needs a primary');
}
