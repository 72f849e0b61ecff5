import { type CommandFacts, keyPositions, resolve } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { recycle, SHORTEST_RECYCLED } from '../protocol/spares';
import { allowReplica } from '../routing/replica-reads';
import { type Envelope, type Receiver, Request } from '../routing/request';
import { checkNotRefused, commandRequest, commonSlot, distinctKeys } from './command';
import type { DefinedScript } from './defined-script';
import { onceEnvelope, protect } from './exactly-once';
import type { Command } from './ledger-work';
import { readsByPattern, runsLua } from './loaded-code';
import { forward, type Scope } from './scope';
import type { ScriptCall } from './script-call';
import { hasLoneKey, SlotGuard } from './slot-guard';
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
  const { frame } = request;
  if (!facts.singleKey && (runsLua(frame.word) || readsByPattern(frame))) {
    const keys = keyPositions(facts, frame.fields).map((at) => frame.fields[at] as Field);
    return guarded(request, scope, scope.state.code.callFor(frame, facts, keys) as ScriptCall, frame);
  }
  if (scope.settings.exactlyOnce) protect(request, scope);
  if (scope.settings.readFrom !== 'primary') allowReplica(request);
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
  const call = script.call(scope.settings, keys, args);
  const slot = commonSlot('The script', call.keys);
  // Each attempt makes its own frame. This one gives the size.
  const frame = new Frame('EVALSHA', call.keys.concat(call.args));
  const request = new Request(
    call.facts,
    slot,
    distinctKeys(call.keys),
    frame,
    scope.settings,
    receiver,
    index,
  );
  return guarded(request, scope, call, call);
}

/** Has the request run a script, whole. `command` is what `exactlyOnce` would run in its place. */
function guarded(request: Request, scope: Scope, call: ScriptCall, command: Command): Request {
  const { exactlyOnce, readFrom } = scope.settings;
  const mayFollowKey = hasLoneKey(request) && !readsByPattern(request.frame);
  if (request.keys !== undefined) request.claim = call.claim;
  const once =
    exactlyOnce &&
    onceEnvelope(request, scope, [command], {
      get fenced() {
        return call.fenced;
      },
      prepare: (...attempt) => call.prepare(...attempt),
      open: (reply) => call.open(reply, request),
      fromReplies: ([reply = null]) => reply,
    });
  request.envelope = new SlotGuard(once || call, scope.router.topology, mayFollowKey);
  if (readFrom !== 'primary') allowReplica(request);
  if (!request.ordered) request.claim = undefined;
  return request;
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
