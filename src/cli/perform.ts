import type { FixResult, Plan } from '../admin';
import { invalidArgument, type SlotwiseError } from '../base/errors';
import type { Flags } from './flags';
import { startProgress } from './progress';
import { showConflicts, showPlan } from './show';
import { confirm, say, sayJson, warn } from './terminal';

export const EXIT = { ok: 0, failed: 1, misused: 2, interrupted: 130 };

/** Shows the plan, asks, and runs it. Gives the exit status. */
export async function perform(plan: Plan | Plan<FixResult>, flags: Flags): Promise<number> {
  const { steps, notes, moves } = plan;
  const runs = steps.length > 0 && !flags['dry-run'];
  const asks = runs && !flags.yes;
  if (!flags.json) showPlan(plan, say);
  else if (asks) showPlan(plan, warn);
  if (asks && !(process.stdin.isTTY && process.stderr.isTTY))
    throw invalidArgument(
      'There is no terminal to ask on. Pass --yes to go ahead, or --dry-run to stop at the plan.',
    );
  const declined = asks && !(await confirm('Go ahead?'));
  if (declined) warn('Nothing was changed.');

  const ran = runs && !declined;
  const startedAt = performance.now();
  const result = ran ? await runInterruptibly(plan, flags) : undefined;
  if (flags.json) sayJson({ plan: { steps, notes, moves }, ran, ...result });
  else if (ran) {
    showConflicts(result?.conflicts ?? []);
    say(['green', 'Done'], ` in ${((performance.now() - startedAt) / 1000).toFixed(1)} s.`);
  }
  return declined ? EXIT.failed : EXIT.ok;
}

async function runInterruptibly(plan: Plan | Plan<FixResult>, flags: Flags): Promise<FixResult | undefined> {
  const progress = flags.json ? undefined : startProgress(process.stderr);
  const stopping = new AbortController();
  const stop = (): void => {
    if (stopping.signal.aborted) process.exit(EXIT.interrupted);
    progress?.end();
    warn('Stopping after this step. Press Ctrl-C again to quit now, and then run slotwise fix.');
    stopping.abort();
  };
  process.on('SIGINT', stop).on('SIGTERM', stop);
  try {
    return (await plan.run({ signal: stopping.signal, onProgress: progress?.update })) ?? undefined;
  } catch (error) {
    const isClean = ['ABORTED', 'CLUSTER_STATE'].includes((error as SlotwiseError).code);
    progress?.end();
    if (!isClean && plan.moves.length > 0) warn('Slots may be left half moved. slotwise fix finishes them.');
    throw error;
  } finally {
    process.off('SIGINT', stop).off('SIGTERM', stop);
    progress?.end();
  }
}
