import { quote } from '../../base/errors';
import { unsupported } from '../../operations/command';
import {
  type Argument,
  addCommands,
  type ChainedCommands,
  type Issued,
  type Sender,
  send,
} from './commander';
import type { ScriptDefinition } from './options';
import { addCustomCommand, CustomCommand } from './scripts';
import { type Callback, withCallback } from './translate';

export type PipelineResult = [error: Error | null, reply?: unknown][];

/** As ioredis declares them. */
type Replies = [error: Error | null, reply: unknown][];

export interface Step extends Issued {
  readonly custom?: CustomCommand;
}

/** The result of a pipeline whose commands were sent as calls of their own. */
export async function resultOf(calls: Promise<unknown>[]): Promise<PipelineResult> {
  const settled = await Promise.allSettled(calls);
  return settled.map((call) => (call.status === 'fulfilled' ? [null, call.value] : [call.reason]));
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
  readonly #run: (steps: Step[]) => Promise<PipelineResult>;
  #result: Promise<PipelineResult> | undefined;

  /** @internal */
  constructor(run: (steps: Step[]) => Promise<PipelineResult>, commands?: unknown[][] | null) {
    super();
    this.#run = run;
    for (const [name, ...args] of commands ?? []) {
      const method = this[name as 'call'];
      if (typeof method !== 'function')
        throw unsupported('pipeline', `There is no command ${quote(String(name))}`);
      method.apply(this, args as Argument[]);
    }
  }

  get length(): number {
    return this.#steps.length;
  }

  defineCommand(name: string, definition: ScriptDefinition): void {
    Pipeline.define(this, name, new CustomCommand(definition));
  }

  /** @internal */
  static define(target: Pipeline, name: string, custom: CustomCommand): void {
    addCustomCommand(target, name, function (issued) {
      return this[send]({ ...issued, custom });
    });
  }

  watch(..._keys: Argument[]): this {
    return refuseWatch();
  }

  multi(): this {
    throw unsupported('MULTI', 'A transaction cannot be nested in a pipeline: call multi() on the cluster');
  }

  exec(callback?: Callback<Replies>): Promise<Replies> {
    this.#result ??= this.#start();
    return withCallback(this.#result as Promise<Replies>, callback);
  }

  /** @internal */
  [send](step: Step): this {
    if (this.#result) throw unsupported('pipeline', 'This pipeline has been run: start another');
    this.#steps.push(step);
    return this;
  }

  #start(): Promise<PipelineResult> {
    const result = this.#run(this.#steps);
    this.#steps.forEach(({ callback }, i) => {
      if (callback === undefined) return;
      const own = result.then((results) => {
        const [error, reply] = results[i] as PipelineResult[number];
        if (error) throw error;
        return reply;
      });
      withCallback(own, callback);
    });
    return result;
  }
}

addCommands(Pipeline.prototype);
