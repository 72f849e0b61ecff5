import { invalidArgument } from '../../base/errors';
import { prefixed } from '../../operations/prefix';
import { DefinedScript } from '../../operations/scripts/defined';
import type { Field } from '../../protocol/encode';
import type { Issued } from './commander';
import type { ScriptDefinition } from './options';
import { loosely, takeCallback } from './translate';

/** A command from `defineCommand`. */
export class CustomCommand {
  readonly script: DefinedScript;

  constructor(private readonly definition: ScriptDefinition) {
    const { lua } = definition;
    this.script = DefinedScript.of(Buffer.isBuffer(lua) ? String(lua) : lua, true);
  }

  /** Splits a call's arguments into keys and the rest. */
  split(fields: Field[], keyPrefix: string): [keys: Field[], args: Field[]] {
    const count = this.definition.numberOfKeys ?? Number(fields.shift());
    if (!Number.isInteger(count) || count < 0 || count > fields.length)
      throw invalidArgument(
        "A custom command's number of keys must be from 0 to its number of arguments.",
        'EVAL',
      );
    const keys = fields.slice(0, count);
    return [keyPrefix === '' ? keys : keys.map((key) => prefixed(keyPrefix, key)), fields.slice(count)];
  }
}

/** Puts a custom command's method, and its twin, on an object. */
export function addCustomCommand<Self>(
  target: Self,
  name: string,
  run: (this: Self, issued: Issued) => unknown,
): void {
  for (const buffers of [false, true]) {
    function method(this: Self, ...args: unknown[]): unknown {
      return run.call(this, { command: name, callback: takeCallback(args), args: loosely(args), buffers });
    }
    Object.defineProperty(target, buffers ? `${name}Buffer` : name, {
      value: method,
      writable: true,
      configurable: true,
    });
  }
}
