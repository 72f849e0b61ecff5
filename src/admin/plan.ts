import { type Checks, callback, checkOptions, expecting } from '../base/validate';
import { SLOT_COUNT } from '../protocol/slot';
import type { AdminNode } from './cluster/admin-node';
import { awaitAgreement, GOSSIP_MS } from './cluster/agreement';
import type { NodeName } from './cluster/discovery';
import { type NodeLists, primariesOf, readNodeLists } from './cluster/node-lists';
import { stopIfAborted } from './cluster/poll';
import { countSlots, type SlotRange } from './cluster/slot-ranges';
import { withRunningJobs } from './reshard/atomic-migration';
import { sum } from './reshard/balance';
import type { MoveProgress } from './reshard/reshard';

export interface PlannedMove {
  from: NodeName;
  to: NodeName;
  slots: number;
  ranges: SlotRange[];
}

export interface RunOptions {
  /** Stops at the next point where no slot is open, and rejects with `ABORTED`. */
  signal?: AbortSignal | undefined;
  onProgress?: ((progress: MoveProgress) => void) | undefined;
}

/** A change that has been worked out, and not yet made. */
export interface Plan<Result = void> {
  /** What `run` will do, in sentences. None if there is nothing to do. */
  readonly steps: string[];
  /** What else to know before agreeing to it. */
  readonly notes: string[];
  readonly moves: PlannedMove[];
  /** Refuses if the cluster has changed so that the plan no longer fits. */
  run(options?: RunOptions): Promise<Result>;
}

export const RUN_CHECKS: Checks<RunOptions> = {
  signal: expecting('an AbortSignal', (value) => value instanceof AbortSignal),
  onProgress: callback(),
};

export function makePlan<Result>(
  { steps, notes = [], moves = [] }: Pick<Plan, 'steps'> & Partial<Pick<Plan, 'notes' | 'moves'>>,
  work: (options: RunOptions) => Promise<Result>,
): Plan<Result> {
  const run = async (given?: RunOptions): Promise<Result> => {
    const options = checkOptions(given, RUN_CHECKS);
    stopIfAborted(options.signal);
    return work(options);
  };
  return { steps, notes, moves, run };
}

/** The node lists of a cluster that is fit to be changed. One that needs `fix` may never agree, so it is refused early. */
export async function stableNodeLists(nodes: readonly AdminNode[]): Promise<NodeLists> {
  const nodeLists = await awaitAgreement(nodes, undefined, GOSSIP_MS).catch(async () => {
    await requireStable(await readNodeLists(nodes));
    return awaitAgreement(nodes);
  });
  await requireStable(nodeLists);
  return nodeLists;
}

/** Refuses a cluster in which a slot has no running owner or is on the move. */
async function requireStable(nodeLists: NodeLists): Promise<void> {
  for (const [node, { self }] of nodeLists) {
    const [open] = self.primaryId ? [] : [...self.migrating.keys(), ...self.importing.keys()];
    if (open !== undefined) throw node.refusal(`is in the middle of moving slot ${open}; fix finishes that`);
  }
  const [busy] = await withRunningJobs(primariesOf(nodeLists));
  if (busy) throw busy.refusal('is in the middle of an atomic migration; fix waits for that');
  const unserved = SLOT_COUNT - sum(Array.from(nodeLists.values(), ({ self }) => countSlots(self.ranges)));
  const [witness] = nodeLists.keys();
  if (unserved > 0)
    throw (witness as AdminNode).refusal(
      `is in a cluster where no running primary serves ${unserved} of the slots; see check and fix`,
    );
}

export async function noteAbsent(nodes: readonly AdminNode[]): Promise<string[]> {
  const nodeLists = await readNodeLists(nodes);
  return nodes
    .filter((node) => !nodeLists.has(node))
    .map((node) => `${node} does not answer, and takes no part.`);
}
