import { invalidArgument } from '../base/errors';
import type { AnyReply, CommandSpec, Key, Value } from '../commands';
import type { BatchPlan, Results } from '../operations/batch/results';
import { callScript } from '../operations/call';
import type { CallContext } from '../operations/context';
import { DefinedScript } from '../operations/scripts/defined';
import { type CallArgument, CommandMethods, type Decoding, type Issuer, issue } from './methods';
import { traced } from './tracing';

/** What `defineScript` gives. Its keys must be in one slot. */
export type ScriptFunction<Reply> = (keys?: readonly Key[], args?: readonly Value[]) => Promise<Reply>;

const scripts = new WeakMap<object, DefinedScript>();

export function scriptFunction<Reply>(context: CallContext, lua: unknown): ScriptFunction<Reply> {
  const script = DefinedScript.of(lua);
  const run: ScriptFunction<Reply> = (keys, args) =>
    traced({ command: 'EVAL' }, () => callScript(context, script, keys, args) as Promise<Reply>);
  scripts.set(run, script);
  return run;
}

export function scriptBehind(run: ScriptFunction<unknown>): DefinedScript {
  const script = scripts.get(run);
  if (script === undefined) throw invalidArgument('run() takes a function that defineScript gave.');
  return script;
}

interface Queued<Buffers extends boolean, Bigints extends boolean, Replies extends unknown[]>
  extends Decoding<Buffers, Bigints> {
  result: Batch<Buffers, Bigints, [...Replies, this['value']]>;
}

/** A batch that was filled in a loop has no replies in its type. */
type Known<Replies extends unknown[]> = Replies extends [] ? unknown[] : Replies;

type Settled<Replies extends unknown[]> = { [Index in keyof Replies]: PromiseSettledResult<Replies[Index]> };

/** Other clients take the commands as an argument. Ignoring one would drop its writes without a word. */
export function newBatch<Buffers extends boolean, Bigints extends boolean>(
  context: CallContext,
  plan: BatchPlan,
  args: unknown[],
  isInner = false,
): Batch<Buffers, Bigints> {
  if (args.length > 0)
    throw invalidArgument(`${plan.name}() takes no arguments: chain the commands on it.`, plan.name);
  return new Batch(context, plan, isInner);
}

/** The chainable commands of `pipeline()` and `multi()`. */
export class Batch<
    Buffers extends boolean = false,
    Bigints extends boolean = false,
    Replies extends unknown[] = [],
  >
  extends CommandMethods<Queued<Buffers, Bigints, Replies>>
  implements Issuer
{
  readonly #context: CallContext;
  /** Until it is run. */
  #plan: BatchPlan | undefined;
  readonly #name: string;
  /** Whether it is part of a call that is already in progress, which `close` lets finish. */
  readonly #isInner: boolean;
  /** The first command that was wrong. It keeps them all from being sent. */
  #mistake: unknown;

  /** @internal */
  constructor(context: CallContext, plan: BatchPlan, isInner: boolean) {
    super();
    this.#context = context;
    this.#plan = plan;
    this.#name = plan.name;
    this.#isInner = isInner;
  }

  /** Adds any command, a module's too. */
  call(
    name: string,
    ...args: CallArgument[]
  ): Batch<Buffers, Bigints, [...Replies, AnyReply<Decoding<Buffers, Bigints>>]> {
    return this.#add((plan) => plan.add(this.#context.state.catalog.spec(name), args)) as never;
  }

  /** Adds a script from `defineScript`. */
  run<Reply>(
    script: ScriptFunction<Reply>,
    keys?: readonly Key[],
    args?: readonly Value[],
  ): Batch<Buffers, Bigints, [...Replies, Reply]> {
    return this.#add((plan) => plan.addScript(scriptBehind(script), keys, args)) as never;
  }

  /** The replies in call order, or a `BatchError` if any command failed. */
  exec(): Promise<Known<Replies>> {
    return this.#send((results) => {
      const error = results.error(this.#name);
      if (error) throw error;
      return results.values as Known<Replies>;
    });
  }

  /** What became of each command, as `Promise.allSettled` gives it. */
  settle(): Promise<Settled<Known<Replies>>> {
    return this.#send((results) => results.settled() as Settled<Known<Replies>>);
  }

  /** @internal */
  [issue](spec: CommandSpec, args: unknown[]): this {
    return this.#add((plan) => plan.add(spec, args));
  }

  #add(addTo: (plan: BatchPlan) => void): this {
    const plan = this.#unsent();
    try {
      if (this.#mistake === undefined) addTo(plan);
    } catch (error) {
      this.#mistake = error;
    }
    return this;
  }

  #send<T>(present: (results: Results) => T): Promise<T> {
    return traced({ command: this.#name, size: this.#plan?.size ?? 0 }, async () => {
      const plan = this.#unsent();
      this.#plan = undefined;
      if (this.#mistake !== undefined) throw this.#mistake;
      const { shutdown } = this.#context.router;
      if (!this.#isInner) shutdown.guard(this.#name);
      return present(await shutdown.during(() => plan.run()));
    });
  }

  #unsent(): BatchPlan {
    if (this.#plan) return this.#plan;
    throw invalidArgument(`This batch has already been run. Start another with ${this.#name}().`, this.#name);
  }
}
