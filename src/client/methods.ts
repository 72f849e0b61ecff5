import { type CommandSpec, type Commands, commandNames, lookup, type Mode } from '../commands';
import type { Argument } from '../protocol/encode';

/** What `call` takes: arguments, arrays for lists, and objects or Maps for fields and values. */
export type CallArgument =
  Argument | readonly Argument[] | ReadonlyMap<Argument, Argument> | Readonly<Record<string, Argument>>;

/** The types that `buffers` and `bigints` choose. */
export interface Decoding<Buffers extends boolean, Bigints extends boolean> extends Mode {
  bulk: Buffers extends true ? Buffer : string;
  counter: Bigints extends true ? bigint : number;
}

export interface Promised<Buffers extends boolean, Bigints extends boolean>
  extends Decoding<Buffers, Bigints> {
  result: Promise<this['value']>;
}

/** The method by which a subclass takes each command. It is a symbol so that no command's name can clash. */
export const issue = Symbol('issue');

export interface Issuer {
  /** @internal */
  [issue](spec: CommandSpec, args: unknown[]): unknown;
}

/** A base class with a method for each command in the table. */
export const CommandMethods = class {} as new <M extends Mode>() => Commands<M>;

for (const name of commandNames) {
  let spec: CommandSpec | undefined;
  function method(this: Issuer, ...args: unknown[]): unknown {
    spec ??= lookup(name) as CommandSpec;
    return this[issue](spec, args);
  }
  Object.defineProperty(CommandMethods.prototype, name, {
    value: method,
    writable: true,
    configurable: true,
  });
}
