import { type CommandFacts, resolve } from '../commands';
import { toFields } from '../protocol/encode';
import { recycle, SHORTEST_RECYCLED } from '../protocol/spares';
import { allowReplica } from '../routing/replica-reads';
import type { Envelope, Receiver, Request } from '../routing/request';
import { checkNotRefused, commandRequest } from './command';
import type { DefinedScript } from './defined-script';
import { protect } from './exactly-once';
import { forward, type Scope } from './scope';
import { wholeClusterCall } from './whole-cluster';

/** Once a command has run it is never sent again, and only its key is still of use. */
const RECYCLING: Envelope = {
  open(reply, { frame }) {
    if (reply instanceof Error) return reply;
    for (const field of frame.fields.slice(1)) if (typeof field !== 'string') recycle(field);
    return reply;
  },
};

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
  if (!facts.singleKey) scope.state.code.supply(request);
  applySettings(request, scope);
  if (request.size >= SHORTEST_RECYCLED && facts.singleKey) request.envelope ??= RECYCLING;
  return request;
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
  applySettings(request, scope);
  return request;
}

function applySettings(request: Request, scope: Scope): void {
  if (scope.settings.exactlyOnce) protect(request, scope);
  if (scope.settings.readFrom !== 'primary') allowReplica(request);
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
