import type { Address } from '../base/address';
import { callSettings } from '../base/options';
import { type CommandFacts, expand, lookup, resolve } from '../commands';
import type { Node } from '../nodes/node';
import type { Frame } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { answeredWithError } from '../routing/failures';
import { type Envelope, NO_FRAME, NO_SLOT, Request } from '../routing/request';
import { checkNotRefused, commandRequest, unsupported } from './command';
import { Deferred, type Scope } from './scope';

/** Resolves once the slot map is loaded. It is a request for no replies, so it has a call's deadline and signal. */
export function mapLoaded({ router, settings }: Scope, command: string): Promise<unknown> {
  const deferred = new Deferred();
  const facts = { ...(lookup('PING') as CommandFacts), name: command };
  const request = new Request(facts, NO_SLOT, undefined, NO_FRAME, settings, deferred, 0);
  request.replies = 0;
  router.submit(request);
  return deferred.promise;
}

/** Sends a frame to this node or, with none given, to any primary. */
export function askNode(
  scope: Scope,
  node: Address | undefined,
  facts: CommandFacts,
  frame: Frame,
): Promise<Reply> {
  const deferred = new Deferred<Reply>();
  const request = new Request(facts, NO_SLOT, undefined, frame, scope.settings, deferred, 0);
  request.pinned = node;
  scope.router.submit(request);
  return deferred.promise;
}

const FIRST_ANSWER: Envelope = {
  open: (reply, request) =>
    reply instanceof Error ? answeredWithError(request, reply, request.node as Node) : reply,
};

/** Runs a caller's command on one node, as it is written. A redirect is its error. */
export async function callNode(scope: Scope, node: Address, name: unknown, given: unknown[]): Promise<Reply> {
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
  request.envelope = FIRST_ANSWER;
  request.slot = NO_SLOT;
  request.ordered = false;
  scope.router.submit(request);
  return deferred.promise;
}
