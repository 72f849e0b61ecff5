import type { SlotwiseError } from '../base/errors';
import { type CommandFacts, expand, resolve } from '../commands';
import { checkNotRefused } from './command';
import type { DefinedScript } from './defined-script';
import { planCommand, planScript } from './plan';
import { Deferred, type Scope } from './scope';
import { isSplittable } from './split-arguments';
import { SplitCommand } from './split-command';
import { wholeClusterCall } from './whole-cluster';

/** Runs one command. `typed` says that it came through its own method, which shapes the reply. */
export function call(scope: Scope, named: CommandFacts, given: unknown[], typed: boolean): Promise<unknown> {
  const { router } = scope;
  const deferred = new Deferred();
  try {
    const facts = resolve(named, given);
    checkNotRefused(facts);
    if (!facts.singleKey && isSplittable(facts)) {
      const split = new SplitCommand(facts, given, scope, deferred, 0);
      const pieces = split.pieces(false);
      if (pieces.length === 0) split.finish();
      router.submitAll(pieces);
    } else if (facts.spread !== undefined) {
      return router.shutdown.during(wholeClusterCall(scope, facts, expand(facts, given)));
    } else {
      router.submit(planCommand(scope, facts, expand(facts, given), typed, deferred, 0));
    }
  } catch (error) {
    deferred.reject(error as SlotwiseError);
  }
  return deferred.promise;
}

export function callScript(
  scope: Scope,
  script: DefinedScript,
  keys: unknown,
  args: unknown,
): Promise<unknown> {
  const deferred = new Deferred();
  try {
    scope.router.shutdown.guard('EVAL');
    scope.router.submit(planScript(scope, script, keys, args, deferred, 0));
  } catch (error) {
    deferred.reject(error as SlotwiseError);
  }
  return deferred.promise;
}
