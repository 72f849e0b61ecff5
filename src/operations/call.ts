import type { SlotwiseError } from '../base/errors';
import { type CommandFacts, expand, resolve } from '../commands';
import { checkNotRefused, commandRequest } from './command';
import { protect } from './exactly-once';
import { Deferred, type Scope } from './scope';
import { isSplittable, SplitCommand } from './split-command';
import { wholeClusterCall } from './whole-cluster';

/** Runs one command. `typed` says that it came through its own method, which shapes the reply. */
export function call(scope: Scope, named: CommandFacts, given: unknown[], typed: boolean): Promise<unknown> {
  const { router, settings } = scope;
  const deferred = new Deferred();
  try {
    const facts = resolve(named, given);
    router.shutdown.guard(facts.name);
    checkNotRefused(facts);
    if (!facts.singleKey && isSplittable(facts)) {
      const split = new SplitCommand(facts, given, scope, deferred, 0);
      const pieces = split.pieces(false);
      if (pieces.length === 0) split.finish();
      router.submitAll(pieces);
    } else if (facts.spread !== undefined) {
      return router.shutdown.during(wholeClusterCall(scope, facts, expand(facts, given)));
    } else {
      const request = commandRequest(facts, expand(facts, given), settings, deferred, 0);
      if (typed) request.shape = facts.shape;
      if (settings.exactlyOnce) protect(request, scope);
      router.submit(request);
    }
  } catch (error) {
    deferred.reject(error as SlotwiseError);
  }
  return deferred.promise;
}
