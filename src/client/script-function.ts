import { invalidArgument } from '../base/errors';
import type { Key, Value } from '../commands';
import { callScript } from '../operations/call';
import { DefinedScript } from '../operations/defined-script';
import type { Scope } from '../operations/scope';
import { traced } from './tracing';

/** What `defineScript` gives. Its keys must be in one slot. */
export type ScriptFunction<Reply> = (keys?: readonly Key[], args?: readonly Value[]) => Promise<Reply>;

const scripts = new WeakMap<object, DefinedScript>();

export function scriptFunction<Reply>(scope: Scope, lua: unknown): ScriptFunction<Reply> {
  const script = DefinedScript.of(lua);
  const run: ScriptFunction<Reply> = (keys, args) =>
    traced({ command: 'EVAL' }, () => callScript(scope, script, keys, args) as Promise<Reply>);
  scripts.set(run, script);
  return run;
}

export function scriptBehind(run: ScriptFunction<unknown>): DefinedScript {
  const script = scripts.get(run);
  if (script === undefined) throw invalidArgument('run() takes a function that defineScript gave.');
  return script;
}
