import { DefinedScript } from '../../operations/defined-script';
import { prefixed } from '../../operations/prefix';
import type { Field } from '../../protocol/encode';
import type { ScriptDefinition } from './options';
import { loosely } from './translate';

/** A command from `defineCommand`. */
export class CustomCommand {
  readonly script: DefinedScript;

  constructor(private readonly definition: ScriptDefinition) {
    this.script = DefinedScript.of(definition.lua, true);
  }

  /** Splits a call's arguments into keys and the rest. */
  split(args: unknown[], keyPrefix: string): [keys: Field[], args: Field[]] {
    const fields = loosely(args);
    const count = this.definition.numberOfKeys ?? Number(fields.shift());
    const keys = fields.slice(0, count);
    return [keyPrefix === '' ? keys : keys.map((key) => prefixed(keyPrefix, key)), fields.slice(count)];
  }
}

/** Puts a custom command's method, and its twin, on an object. */
export function addCustomCommand<Self>(
  target: Self,
  name: string,
  run: (this: Self, args: unknown[], buffers: boolean) => unknown,
): void {
  for (const buffers of [false, true]) {
    function method(this: Self, ...args: unknown[]): unknown {
      return run.call(this, args, buffers);
    }
    Object.defineProperty(target, buffers ? `${name}Buffer` : name, {
      value: method,
      writable: true,
      configurable: true,
    });
  }
}
