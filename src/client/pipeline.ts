import { invalidArgument } from '../base/errors';
import type { CommandFacts } from '../commands';
import { factsNamed } from '../operations/command';
import type { Results } from '../operations/results';
import type { Scope } from '../operations/scope';
import { Splitter } from '../operations/splitter';
import {
  type AnyReply,
  type CallArgument,
  CommandMethods,
  type Decoding,
  type Issuer,
  issue,
} from './methods';

interface Queued<Buffers extends boolean, Bigints extends boolean, Replies extends unknown[]>
  extends Decoding<Buffers, Bigints> {
  result: Pipeline<Buffers, Bigints, [...Replies, this['value']]>;
}

/** A pipeline that was filled in a loop has no replies in its type. */
type Known<Replies extends unknown[]> = Replies extends [] ? unknown[] : Replies;

type Settled<Replies extends unknown[]> = { [Index in keyof Replies]: PromiseSettledResult<Replies[Index]> };

/** Commands for any slots and nodes, sent together. It is not atomic. */
export class Pipeline<
    Buffers extends boolean = false,
    Bigints extends boolean = false,
    Replies extends unknown[] = [],
  >
  extends CommandMethods<Queued<Buffers, Bigints, Replies>>
  implements Issuer
{
  readonly #scope: Scope;
  /** Until it is run. */
  #splitter: Splitter | undefined;
  /** The first command that was wrong. It keeps them all from being sent. */
  #mistake: unknown;

  constructor(scope: Scope) {
    super();
    this.#scope = scope;
    this.#splitter = new Splitter(scope);
  }

  /** Adds any command, a module's too. */
  call(
    name: string,
    ...args: CallArgument[]
  ): Pipeline<Buffers, Bigints, [...Replies, AnyReply<Decoding<Buffers, Bigints>>]> {
    return this.#add(undefined, name, args) as never;
  }

  /** The replies in call order, or a `BatchError` if any command failed. */
  async exec(): Promise<Known<Replies>> {
    const results = await this.#run();
    const error = results.error('pipeline');
    if (error) throw error;
    return results.values as Known<Replies>;
  }

  /** What became of each command, as `Promise.allSettled` gives it. */
  async settle(): Promise<Settled<Known<Replies>>> {
    return (await this.#run()).settled() as Settled<Known<Replies>>;
  }

  [issue](facts: CommandFacts, args: unknown[]): this {
    return this.#add(facts, undefined, args);
  }

  #add(facts: CommandFacts | undefined, name: unknown, args: unknown[]): this {
    const splitter = this.#unsent();
    try {
      if (this.#mistake === undefined) splitter.add(facts ?? factsNamed(name), args, facts !== undefined);
    } catch (error) {
      this.#mistake = error;
    }
    return this;
  }

  #run(): Promise<Results> {
    const splitter = this.#unsent();
    this.#splitter = undefined;
    if (this.#mistake !== undefined) throw this.#mistake;
    const { shutdown } = this.#scope.router;
    shutdown.guard('pipeline');
    return shutdown.during(() => splitter.run());
  }

  #unsent(): Splitter {
    if (this.#splitter) return this.#splitter;
    throw invalidArgument('This pipeline has already been run. Start another with pipeline().', 'pipeline');
  }
}
