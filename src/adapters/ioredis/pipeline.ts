import type { SlotwiseError } from '../../base/errors';
import { unsupported } from '../../operations/command';
import type { BatchPlan, Results } from '../../operations/results';
import type { Scope } from '../../operations/scope';
import { Splitter } from '../../operations/splitter';
import { type Committer, Transaction } from '../../operations/transaction';
import { addCommands, type ChainedCommands, type Issued, type Loose, type Sender, send } from './commander';
import type { ScriptDefinition } from './options';
import { addCustomCommand, CustomCommand } from './scripts';
import type { Session } from './session';
import {
  type Callback,
  connectionClosed,
  ReplyError,
  takeCallback,
  toArguments,
  toError,
  withCallback,
} from './translate';

export type PipelineResult = [error: Error | null, reply: unknown][];

interface Step extends Issued {
  readonly custom?: CustomCommand;
}

export function refuseWatch(): never {
  throw unsupported(
    'WATCH',
    "On a connection that callers share, watch() cannot tell whose transaction to guard. Use watch(keys, async (tx) => …) of the Cluster from 'slotwise'",
  );
}

/** The commands of `pipeline()` or `multi()`, whose `exec` gives an error or a reply for each. */
export class Pipeline extends (class {} as new () => ChainedCommands<Pipeline>) implements Sender {
  readonly #steps: Step[] = [];
  #result: Promise<PipelineResult> | undefined;

  constructor(
    /** Throws if the cluster has been closed. */
    private readonly session: () => Session,
    private readonly isTransaction: boolean,
  ) {
    super();
  }

  get length(): number {
    return this.#steps.length;
  }

  defineCommand(name: string, definition: ScriptDefinition): void {
    Pipeline.define(this, name, new CustomCommand(definition));
  }

  static define(target: Pipeline, name: string, custom: CustomCommand): void {
    addCustomCommand(target, name, function (args, buffers) {
      return this[send]({ command: name, callback: takeCallback(args), args, buffers, custom } as Step);
    });
  }

  watch(): never {
    return refuseWatch();
  }

  multi(): never {
    throw unsupported('MULTI', 'A transaction cannot be nested in a pipeline: call multi() on the cluster');
  }

  exec(callback?: (error: Error | null, results?: Loose) => void): Promise<PipelineResult> {
    this.#result ??= this.#run();
    return withCallback(this.#result, callback as Callback | undefined);
  }

  [send](issued: Issued): this {
    if (this.#result) throw unsupported('pipeline', 'This pipeline has been run: start another');
    this.#steps.push(issued);
    return this;
  }

  async #run(): Promise<PipelineResult> {
    const steps = this.#steps;
    try {
      const session = this.session();
      // One batch is read in one way, so text is made of the bytes where only some commands want bytes.
      const anyBuffers = steps.some(({ buffers }) => buffers);
      const { values, failures } = await this.#send(session, session.scope(anyBuffers));
      const results = steps.map(({ buffers }, i): PipelineResult[number] => [
        null,
        session.reply(anyBuffers && !buffers ? toText(values[i]) : values[i], buffers),
      ]);
      for (const { index, error } of failures)
        results[index] = [toError(error), this.isTransaction ? null : undefined];
      steps.forEach(({ callback }, i) => {
        if (callback) process.nextTick(callback, ...(results[i] as PipelineResult[number]));
      });
      return results;
    } catch (thrown) {
      const error = toError(thrown);
      for (const { callback } of steps) if (callback) process.nextTick(callback, error);
      if (this.isTransaction) throw discarded(error);
      if ((error as SlotwiseError).code === 'CLOSED') return steps.map(() => [error, undefined]);
      throw error;
    }
  }

  #send(session: Session, scope: Scope): Promise<Results> {
    const { router } = scope;
    if (router.shutdown.begun) throw connectionClosed();
    // With a committer, a transaction that fails whole throws, as it does in ioredis.
    const committer: Committer = {
      commit: (request, replies) => {
        router.submit(request);
        return replies;
      },
    };
    const plan: BatchPlan = this.isTransaction ? new Transaction(scope, committer) : new Splitter(scope);
    for (const step of this.#steps) {
      if (step.custom) plan.addScript(step.custom.script, ...step.custom.split(step.args, session.keyPrefix));
      else {
        const facts = session.factsOf(step);
        plan.add(facts, toArguments(facts, step.args, session.keyPrefix), session.isTyped(step));
      }
    }
    return router.shutdown.during(() => plan.run());
  }
}

addCommands(Pipeline.prototype);

function toText(reply: unknown): unknown {
  if (Buffer.isBuffer(reply)) return reply.toString();
  if (Array.isArray(reply)) return reply.map(toText);
  if (typeof reply !== 'object' || reply === null) return reply;
  return Object.fromEntries(Object.entries(reply).map(([field, value]) => [field, toText(value)]));
}

function discarded(error: Error): Error {
  if (!(error instanceof ReplyError) || error.code === 'CROSSSLOT') return error;
  const abort = new ReplyError(
    'EXECABORT',
    'EXECABORT Transaction discarded because of previous errors.',
    error,
  );
  return Object.assign(abort, { previousErrors: [error] });
}
