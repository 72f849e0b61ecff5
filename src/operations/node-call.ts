import type { Address } from '../base/address';
import { callSettings } from '../base/options';
import { type CommandFacts, expand, lookup, resolve } from '../commands';
import type { Node } from '../nodes/node';
import type { Frame } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { answeredWithError } from '../routing/failures';
import { type Envelope, NO_FRAME, NO_SLOT, type Receiver, Request } from '../routing/request';
import { checkNotRefused, commandRequest, unsupported } from './command';
import { runsLua } from './loaded-code';
import { withFence } from './raw-script';
import { Deferred, type Scope } from './scope';
import { scriptError } from './script-call';

/** A request for no replies. It gives a wait the deadline and the signal of a call, and `close` ends it at once. */
export function waitingRequest({ settings }: Scope, command: string, receiver: Receiver, index = 0): Request {
  const facts = { ...(lookup('PING') as CommandFacts), name: command };
  const request = new Request(facts, NO_SLOT, undefined, NO_FRAME, settings, receiver, index);
  request.replies = 0;
  return request;
}

/** Resolves once the slot map is loaded. */
export function mapLoaded(scope: Scope, command: string): Promise<unknown> {
  const deferred = new Deferred();
  scope.router.submit(waitingRequest(scope, command, deferred));
  return deferred.promise;
}

/** These can fail with an error that quotes the source, line breaks and all. */
function compilesLua({ name }: CommandFacts): boolean {
  return name === 'SCRIPT LOAD' || name === 'FUNCTION LOAD' || name === 'FUNCTION RESTORE';
}

/** Sends a frame to this node or, with none given, to any primary. */
export function askNode(
  scope: Scope,
  node: Address | undefined,
  facts: CommandFacts,
  frame: Frame,
  envelope?: Envelope,
): Promise<Reply> {
  const deferred = new Deferred<Reply>();
  const request = new Request(facts, NO_SLOT, undefined, frame, scope.settings, deferred, 0);
  request.pinned = node;
  request.envelope = envelope ?? (compilesLua(facts) ? withFence((reply) => reply) : undefined);
  scope.router.submit(request);
  return deferred.promise;
}

const FIRST_ANSWER: Envelope = {
  open: (reply, request) =>
    reply instanceof Error ? answeredWithError(request, reply, request.node as Node) : reply,
};

/** Runs a caller's command on one node, as it is written. A redirect is its error. */
export async function callNode(
  scope: Scope,
  node: Address,
  name: unknown,
  given: unknown[],
  typed = false,
): Promise<Reply> {
  const { catalog } = scope.state;
  const named = catalog.facts(name);
  scope.router.shutdown.guard(named.name);
  const facts = resolve(named, given);
  checkNotRefused(facts);
  // WAIT: on a leased connection it would vouch for no write at all.
  if (facts.blocking && facts.spread?.to === 'one') throw unsupported(facts.name, facts.spread.advice);
  const deferred = new Deferred<Reply>();
  const request = commandRequest(
    facts,
    expand(facts, given),
    callSettings(scope.settings, { keyPrefix: '' }),
    deferred,
    0,
  );
  request.pinned = node;
  if (runsLua(facts.word))
    request.envelope = withFence((reply) =>
      reply instanceof Error ? scriptError(reply, facts, request) : reply,
    );
  else request.envelope = compilesLua(facts) ? withFence(FIRST_ANSWER.open) : FIRST_ANSWER;
  if (typed) request.shape = facts.shape;
  request.slot = NO_SLOT;
  request.ordered = false;
  scope.router.submit(request);
  return deferred.promise;
}
