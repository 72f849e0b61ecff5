import { type CommandFacts, resolve } from '../commands';
import { toFields } from '../protocol/encode';
import { allowReplica } from '../routing/replica-reads';
import type { Receiver, Request } from '../routing/request';
import { checkNotRefused, commandRequest } from './command';
import type { DefinedScript } from './defined-script';
import { protect } from './exactly-once';
import { forward, type Scope } from './scope';
import { runScript } from './script';
import { wholeClusterCall } from './whole-cluster';

/**
 * The request for a command that goes whole to one node, with all that its kind and the settings ask for.
 * `typed` says that it came through its own method, which shapes the reply.
 */
export function planCommand(
  scope: Scope,
  facts: CommandFacts,
  args: unknown[],
  typed: boolean,
  receiver: Receiver,
  index: number,
): Request {
  if (facts.assumed) return provisionalRequest(scope, facts, args, receiver, index);
  const request = commandRequest(facts, args, scope.settings, receiver, index);
  if (typed) request.shape = facts.shape;
  if (!facts.singleKey) supplyCode(scope, request);
  return withSettings(request, scope);
}

export function planScript(
  scope: Scope,
  script: DefinedScript,
  keys: unknown,
  args: unknown,
  receiver: Receiver,
  index: number,
): Request {
  const request = script.request(scope, keys, args, receiver, index);
  return withSettings(request, scope);
}

function withSettings(request: Request, scope: Scope): Request {
  if (scope.settings.exactlyOnce) protect(request, scope);
  if (scope.settings.readFrom !== 'primary') allowReplica(request);
  return request;
}

/** Sees to it that a node has the script or function that the command names, if the client loaded it. */
function supplyCode({ state: { code } }: Scope, request: Request): void {
  const { word, fields } = request.frame;
  if (word === 'FCALL' || word === 'FCALL_RO') code.supplyLibraries(request);
  const script = word === 'EVALSHA' || word === 'EVALSHA_RO' ? code.script(fields[0]) : undefined;
  if (script) runScript(request, script, fields.slice(1), word.slice('EVALSHA'.length));
}

function provisionalRequest(
  scope: Scope,
  assumed: CommandFacts,
  args: unknown[],
  receiver: Receiver,
  index: number,
): Request {
  const { catalog } = scope.state;
  const request = commandRequest(assumed, [...toFields(assumed.name, args)], scope.settings, receiver, index);
  request.provisional = {
    lookUp: () => catalog.lookUp(scope, assumed),
    replan: () => {
      const facts = resolve(catalog.settled(assumed), args);
      checkNotRefused(facts);
      if (facts.spread !== undefined) {
        forward(scope.router.shutdown.during(wholeClusterCall(scope, facts, args)), receiver, index);
        return undefined;
      }
      const planned = planCommand(scope, facts, args, false, receiver, index);
      // It may be in a pipeline, which could not know that it has several keys.
      if (Array.isArray(planned.keys) && planned.ordered) planned.claim ??= { keys: planned.keyList };
      return planned;
    },
  };
  return request;
}
