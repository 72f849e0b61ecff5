import { type AnyReply, type CommandFacts, resolve } from '../commands';
import { call } from '../operations/call';
import { unsupported } from '../operations/command';
import type { Scope } from '../operations/scope';
import { type Committer, Transaction } from '../operations/transaction';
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
  readonly #scope: () => Scope;
  readonly #committer: Committer;

  constructor(scope: () => Scope, committer: Committer) {
    super();
    this.#scope = scope;
    this.#committer = committer;
  }

  /** Runs any read, and gives the raw reply. */
  async call(name: string, ...args: CallArgument[]): Promise<AnyReply<Decoding<Buffers, Bigints>>> {
    const scope = this.#scope();
    const { catalog } = scope.state;
    const facts = catalog.facts(name);
    if (facts.assumed) await catalog.lookUp(scope, facts);
    return this.#read(facts.assumed ? catalog.settled(facts) : facts, args, false) as Promise<never>;
  }

  /** The transaction that runs only if the watched keys are unchanged. If they are not, the function runs again. */
  multi(...none: []): Batch<Buffers, Bigints> {
    const scope = this.#scope();
    return newBatch(scope, new Transaction(scope, this.#committer), none, true);
  }

  [issue](facts: CommandFacts, args: unknown[]): Promise<unknown> {
    return this.#read(facts, args, true);
  }

  #read(named: CommandFacts, args: unknown[], typed: boolean): Promise<unknown> {
    const { name, repeatable, refusal } = resolve(named, args);
    if (repeatable || refusal) return call(this.#scope(), named, args, typed);
    return Promise.reject(
      unsupported(name, `${name} writes, and would run again after a conflict: add it to tx.multi()`),
    );
  }
}
