import type { SlotwiseError } from '../../base/errors';
import { Pipeline } from '../../operations/batch/pipeline';
import type { BatchPlan, Results } from '../../operations/batch/results';
import { type Committer, Transaction } from '../../operations/batch/transaction';
import type { CallContext } from '../../operations/context';
import { type Bridge, forAnyNode } from './bridge';
import type { Lifecycle } from './lifecycle';
import { type PipelineResult, resultOf, type Step } from './pipeline';
import { ReplyError, toError, withPrefix } from './translate';

/** Runs a cluster's pipeline or transaction, and gives what ioredis's `exec` would. */
export async function runBatch(
  lifecycle: Lifecycle,
  steps: Step[],
  isTransaction: boolean,
): Promise<PipelineResult> {
  try {
    const bridge = lifecycle.bridge();
    if (!isTransaction && steps.every(isCustom)) return await runScripts(bridge, steps);
    // One batch is read in one way, so text is made of the bytes where only some commands want bytes.
    const anyBuffers = steps.some(({ buffers }) => buffers);
    const { values, failures } = await send(bridge, bridge.context(anyBuffers), steps, isTransaction);
    const results = steps.map(({ buffers }, i): PipelineResult[number] => [
      null,
      bridge.reply(anyBuffers && !buffers ? toText(values[i]) : values[i], buffers),
    ]);
    for (const { index, error } of failures) results[index] = [toError(error)];
    return results;
  } catch (thrown) {
    const error = toError(thrown);
    if (isTransaction) throw discarded(error);
    if ((error as SlotwiseError).code === 'CLOSED') return steps.map(() => [error]);
    throw error;
  }
}

type CustomStep = Required<Step>;

const isCustom = (step: Step): step is CustomStep => step.custom !== undefined;

/**
 * The core's pipeline sends a script with several keys only after the reply to the last one on those keys.
 * That would cost a queue's bulk add a round trip for each job, so these go as the same calls would singly.
 */
function runScripts(bridge: Bridge, steps: CustomStep[]): Promise<PipelineResult> {
  const calls = steps.map(
    ({ custom, args, buffers }) => [custom.script, ...custom.split(args, bridge.keyPrefix), buffers] as const,
  );
  return resultOf(calls.map((call) => bridge.runScript(...call)));
}

function send(bridge: Bridge, context: CallContext, steps: Step[], isTransaction: boolean): Promise<Results> {
  const { router } = context;
  const { keyPrefix } = bridge;
  // With a committer, a transaction that fails whole throws, as it does in ioredis.
  const committer: Committer = {
    commit: (request, replies) => {
      router.submit(request);
      return replies;
    },
  };
  const plan: BatchPlan = isTransaction ? new Transaction(context, committer) : new Pipeline(context);
  for (const step of steps) {
    if (step.custom) plan.addScript(step.custom.script, ...step.custom.split(step.args, keyPrefix));
    else {
      const spec = bridge.specOf(step);
      const args = withPrefix(spec, step.args, keyPrefix);
      plan.add(forAnyNode(spec, args, isTransaction), args);
    }
  }
  return router.shutdown.during(() => plan.run());
}

function toText(reply: unknown): unknown {
  if (Buffer.isBuffer(reply)) return reply.toString();
  if (Array.isArray(reply)) return reply.map(toText);
  if (typeof reply !== 'object' || reply === null) return reply;
  return Object.fromEntries(Object.entries(reply).map(([field, value]) => [field, toText(value)]));
}

function discarded(error: Error): Error {
  if (!(error instanceof ReplyError) || error.code === 'CROSSSLOT') return error;
  const abort = new ReplyError('EXECABORT', 'EXECABORT Transaction discarded because of previous errors.', {
    outcome: error.outcome,
    node: error.node,
    cause: error,
  });
  return Object.assign(abort, { previousErrors: [error] });
}
