import { type AnyReply, type CommandSpec, resolve } from '../commands';
import { type Committer, Transaction } from '../operations/batch/transaction';
import { call } from '../operations/call';
import { unsupported } from '../operations/command';
import type { CallContext } from '../operations/context';
import { type Batch, newBatch } from './batch';
import {
  type CallArgument,
  CommandMethods,
  type Decoding,
  type Issuer,
  issue,
  type Promised,
} from './methods';

export interface WatchOptions {
  /** How many times the function may run. By default, until the deadline. */
  attempts?: number | undefined;
}

/** What the function given to `watch` reads and commits with. */
export class Watched<Buffers extends boolean = false, Bigints extends boolean = false>
  extends CommandMethods<Promised<Buffers, Bigints>>
  implements Issuer
{
  readonly #context: CallContext;
  readonly #committer: Committer;

  /** @internal */
  constructor(context: CallContext, committer: Committer) {
    super();
    this.#context = context;
    this.#committer = committer;
  }

  /** Runs any read, and gives the raw reply. */
  async call(name: string, ...args: CallArgument[]): Promise<AnyReply<Decoding<Buffers, Bigints>>> {
    const context = this.#context;
    const { catalog } = context.state;
    const spec = catalog.spec(name);
    if (spec.assumed) await catalog.lookUp(context, spec);
    return this.#read(spec.assumed ? catalog.settled(spec) : spec, args) as Promise<never>;
  }

  /** The transaction that runs only if the watched keys are unchanged. If they are not, the function runs again. */
  multi(...none: []): Batch<Buffers, Bigints> {
    const context = this.#context;
    return newBatch(context, new Transaction(context, this.#committer), none, true);
  }

  /** @internal */
  [issue](spec: CommandSpec, args: unknown[]): Promise<unknown> {
    return this.#read(spec, args);
  }

  #read(named: CommandSpec, args: unknown[]): Promise<unknown> {
    const { name, retryable, unsupportedReason } = resolve(named, args);
    if (retryable || unsupportedReason) return call(this.#context, named, args);
    return Promise.reject(
      unsupported(name, `${name} writes, and would run again after a conflict: add it to tx.multi()`),
    );
  }
}
