import { SlotwiseError } from '../../base/errors';
import type { AdminNode } from '../cluster/admin-node';
import { awaitAgreement } from '../cluster/agreement';
import { findOutage } from '../cluster/health';
import { type NodeLists, primariesOf, readNodeList } from '../cluster/node-lists';
import { type Obstacle, stopIfAborted, waitFor } from '../cluster/poll';
import type { FixOptions } from '../options';
import { makePlan, noteAbsent, type Plan, type RunOptions } from '../plan';
import { cancelJobs, withRunningJobs } from '../reshard/atomic-migration';
import { concede, KeyMigration, setSlots } from '../reshard/key-migration';
import { describeRepair, diagnose, type Repair } from './diagnosis';
import { type Conflict, dropDuplicates, saveDuplicates } from './duplicates';
import { surveyCluster } from './survey';

export interface FixResult {
  /** The keys of which both values were kept. */
  conflicts: Conflict[];
}

interface RepairOptions extends RunOptions, Pick<FixOptions, 'migrateTimeoutMs'> {
  /** The dead nodes whose keys may be given up. */
  abandoned?: readonly AdminNode[];
}

interface RoundOptions extends RepairOptions {
  onConflict(conflict: Conflict): void;
}

/** Clients go on writing and nodes go on gossiping, so only a survey that finds nothing ends the work. */
const ROUNDS = 6;
const JOB_PATIENCE_MS = 30_000;

export async function planFix(
  nodes: readonly AdminNode[],
  { abandon = false, migrateTimeoutMs }: FixOptions,
): Promise<Plan<FixResult>> {
  const survey = await surveyCluster(nodes, true);
  const repairs = diagnose(survey, nodes, () => abandon);
  const steps = repairs.map(describeRepair);
  if (survey.busy.length > 0)
    steps.unshift(`Let the atomic migration on ${survey.busy.join(' and ')} end, or cancel it after 30 s`);
  const abandoned = repairs.flatMap(({ abandons }) => abandons ?? []);
  const notes = await noteAbsent(nodes);
  return makePlan({ steps, notes }, (options) =>
    repairCluster(nodes, { ...options, abandoned, migrateTimeoutMs }),
  );
}

/** Each state that this passes through is one that `diagnose` knows, so it may itself be killed at any point. */
export async function repairCluster(nodes: readonly AdminNode[], options: RepairOptions): Promise<FixResult> {
  const conflicts = new Map<string, Conflict>();
  const onConflict = (found: Conflict): unknown =>
    conflicts.set(`${found.database} ${found.savedAs.toString('hex')}`, found);
  for (let round = 1; ; round++) {
    stopIfAborted(options.signal);
    const survey = await surveyCluster(nodes, true);
    if (survey.busy.length > 0 && round < ROUNDS) {
      await endJobs(survey.busy, options.signal);
      continue;
    }
    const repairs = diagnose(survey, nodes, (node) => options.abandoned?.includes(node) === true);
    if (repairs.length === 0 && survey.busy.length === 0) return { conflicts: [...conflicts.values()] };
    if (round === ROUNDS) {
      const left = repairs.map(describeRepair).join('. ') || 'An atomic migration is running';
      const message = `New faults keep appearing; is something else moving slots? ${left}.`;
      throw new SlotwiseError('CLUSTER_STATE', message, { outcome: 'partial' });
    }
    await runRepairs(survey.nodeLists, repairs, { ...options, onConflict });
  }
}

async function endJobs(busy: readonly AdminNode[], signal: AbortSignal | undefined): Promise<void> {
  const findJob = async (): Promise<Obstacle> =>
    !signal?.aborted && (await withRunningJobs(busy)).length > 0 ? 'it runs on' : undefined;
  await waitFor('an atomic migration', findJob, JOB_PATIENCE_MS).catch(() => cancelJobs(busy));
}

async function runRepairs(
  nodeLists: NodeLists,
  repairs: readonly Repair[],
  options: RoundOptions,
): Promise<void> {
  const nodes = [...nodeLists.keys()];
  await settleOwners(nodeLists, repairs);

  const total = repairs.reduce((count, { slots }) => count + slots.length, 0);
  let moved = 0;
  for (const { slots, owner, destination, holders, open } of repairs) {
    stopIfAborted(options.signal);
    if (destination) {
      const transfer = { replace: true, timeoutMs: options.migrateTimeoutMs };
      const migration = await KeyMigration.begin(owner, destination, slots, transfer);
      // Clients see the owner's copy, so it keeps the name. The other may still be the later one: an owner that
      // restarted or was promoted can get back keys that it had already sent.
      await saveDuplicates(destination, owner, slots, options.onConflict);
      await migration.moveAllKeys();
      await migration.finish();
      // A node ignores gossip about a slot that it imports.
      for (const holder of holders) await concede(holder, slots, destination);
      await awaitAgreement(nodes);
    }
    const home = destination ?? owner;
    if (open.includes(home)) await close(home, slots);
    for (const holder of holders) await gather(holder, home, slots, options);
    moved += slots.length;
    options.onProgress?.({ moved, total });
  }
}

/** Leaves each slot with one owner that all nodes name, without deleting a key. */
async function settleOwners(nodeLists: NodeLists, repairs: readonly Repair[]): Promise<void> {
  const disputed = repairs.filter(({ asserts }) => asserts);
  // A node that loses a slot to a higher epoch deletes its keys. One that has let go of the slot keeps them.
  for (const { rivals, slots } of disputed) {
    for (const rival of rivals) {
      const nodeList = await readNodeList(rival);
      const claimed = slots.filter((slot) => nodeList.ownerOf(slot)?.id === rival.id);
      if (claimed.length > 0) await rival.call('CLUSTER', 'DELSLOTS', ...claimed);
    }
  }
  for (const { owner, slots } of disputed) {
    const nodeList = await readNodeList(owner);
    const unclaimed = slots.filter((slot) => nodeList.ownerOf(slot)?.id !== owner.id);
    // Taking over a slot that it imports makes a node raise its epoch and tell the others at once.
    await setSlots(
      owner,
      unclaimed,
      'IMPORTING',
      (primariesOf(nodeLists).find((node) => node !== owner) ?? owner).id,
    );
    await setSlots(owner, unclaimed, 'NODE', owner.id);
    await owner.call('CLUSTER', 'BUMPEPOCH');
    for (const other of primariesOf(nodeLists)) if (other !== owner) await concede(other, slots, owner);
  }
  const nodes = [...nodeLists.keys()];
  await awaitAgreement(nodes, async () => (await Promise.all(nodes.map(findOutage))).find(Boolean));
}

const GATHER_ATTEMPTS = 5;

/** Brings the keys of a node that no client is sent to over to the slots' owner. */
async function gather(
  holder: AdminNode,
  home: AdminNode,
  slots: readonly number[],
  options: RoundOptions,
): Promise<void> {
  if ((await readNodeList(holder)).self.primaryId) return;
  // A node runs commands on a slot that it does not own only while it imports it.
  await setSlots(holder, slots, 'IMPORTING', home.id);
  const transfer = await KeyMigration.between(holder, home, slots, { timeoutMs: options.migrateTimeoutMs });
  for (let attempt = 1; ; attempt++) {
    await dropDuplicates(await saveDuplicates(holder, home, slots, options.onConflict));
    try {
      await transfer.moveAllKeys();
      return await close(holder, slots);
    } catch (error) {
      // A client has just made one of the keys on the owner.
      if (attempt === GATHER_ATTEMPTS || !String(error).includes('BUSYKEY')) throw error;
    }
  }
}

function close(node: AdminNode, slots: readonly number[]): Promise<void> {
  return setSlots(node, slots, 'STABLE');
}
