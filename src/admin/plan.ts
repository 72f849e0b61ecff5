import { type Checks, callback, checkOptions, expecting } from '../base/validate';
import { SLOT_COUNT } from '../protocol/slot';
import { awaitAgreement, GOSSIP_MS } from './agreement';
import { withRunningJobs } from './atomic-migration';
import { sum } from './balance';
import type { Member } from './member';
import type { MoveProgress } from './reshard';
import type { NodeName } from './roster';
import { countSlots, type SlotRange } from './slot-ranges';
import { primariesOf, readViews, type Views } from './view';
import { stopIfAborted } from './wait';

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

/** The views of a cluster that is fit to be changed. One that needs `fix` may never agree, so it is refused early. */
export async function stableViews(members: readonly Member[]): Promise<Views> {
  const views = await awaitAgreement(members, undefined, GOSSIP_MS).catch(async () => {
    await requireStable(await readViews(members));
    return awaitAgreement(members);
  });
  await requireStable(views);
  return views;
}

/** Refuses a cluster in which a slot has no running owner or is on the move. */
async function requireStable(views: Views): Promise<void> {
  for (const [member, { self }] of views) {
    const [open] = self.primaryId ? [] : [...self.migrating.keys(), ...self.importing.keys()];
    if (open !== undefined)
      throw member.refusal(`is in the middle of moving slot ${open}; fix finishes that`);
  }
  const [busy] = await withRunningJobs(primariesOf(views));
  if (busy) throw busy.refusal('is in the middle of an atomic migration; fix waits for that');
  const unserved = SLOT_COUNT - sum(Array.from(views.values(), ({ self }) => countSlots(self.ranges)));
  const [witness] = views.keys();
  if (unserved > 0)
    throw (witness as Member).refusal(
      `is in a cluster where no running primary serves ${unserved} of the slots; see check and fix`,
    );
}

export async function noteAbsent(members: readonly Member[]): Promise<string[]> {
  const views = await readViews(members);
  return members
    .filter((member) => !views.has(member))
    .map((member) => `${member} does not answer, and takes no part.`);
}
