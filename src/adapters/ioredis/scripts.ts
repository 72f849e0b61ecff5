import { invalidArgument } from '../../base/errors';
import { prefixed } from '../../operations/prefix';
import { DefinedScript } from '../../operations/scripts/defined';
import type { Field } from '../../protocol/encode';
import { type LockRequest, SENT_WHOLE } from '../../routing/key-locks';
import type { Issued } from './commander';
import type { ScriptDefinition } from './options';
import { loosely, takeCallback } from './translate';

/** Every client of a queue defines the same scripts. */
const scripts = new WeakMap<DefinedScript, CustomScript>();

/**
 * Calls with several keys do not wait for each other, so one that finds its script flushed can be overtaken. That
 * is how ioredis behaves, and a queue's large scripts on the same keys rely on not being sent whole.
 */
class CustomScript extends DefinedScript {
  static shared(lua: string): CustomScript {
    const plain = DefinedScript.of(lua);
    const script = scripts.get(plain) ?? new CustomScript(lua);
    scripts.set(plain, script);
    return script;
  }

  override lockOn(keys: Field[]): LockRequest {
    return keys.length > 1 ? { keys, shareGroup: SENT_WHOLE } : super.lockOn(keys);
  }
}

/** A command from `defineCommand`. */
export class CustomCommand {
  readonly script: DefinedScript;

  constructor(private readonly definition: ScriptDefinition) {
    const { lua } = definition;
    this.script = CustomScript.shared(Buffer.isBuffer(lua) ? String(lua) : lua);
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
