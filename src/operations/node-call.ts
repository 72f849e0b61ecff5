import type { Address } from '../base/address';
import { type CommandSpec, expand, resolve } from '../commands';
import type { Node } from '../nodes/node';
import type { Frame } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import { answeredWithError } from '../routing/errors';
import { NO_SLOT, Request, type RequestHooks } from '../routing/request';
import { toNode } from '../routing/route';
import { checkSupported, commandRequest, unsupported } from './command';
import { type CallContext, Deferred, withOptions } from './context';
import { withFence } from './scripts/raw';
import { runsLua } from './scripts/registry';
import { scriptError } from './scripts/script';

/** These can fail with an error that quotes the source, line breaks and all. */
function compilesLua({ name }: CommandSpec): boolean {
  return name === 'SCRIPT LOAD' || name === 'FUNCTION LOAD' || name === 'FUNCTION RESTORE';
}

/** Sends a frame to this node or, with none given, to any primary. */
export function sendToNode(
  context: Pick<CallContext, 'router' | 'settings'>,
  node: Address | undefined,
  spec: CommandSpec,
  frame: Frame,
  hooks?: RequestHooks,
): Promise<Reply> {
  const deferred = new Deferred<Reply>();
  const request = new Request(spec, NO_SLOT, undefined, frame, context.settings, deferred, 0);
  request.route = toNode(node);
  request.hooks = hooks ?? (compilesLua(spec) ? withFence((reply) => reply) : undefined);
  context.router.submit(request);
  return deferred.promise;
}

const FIRST_ANSWER: RequestHooks = {
  afterReply: (reply, request) =>
    reply instanceof Error ? answeredWithError(request, reply, request.node as Node) : reply,
};

/** Runs a caller's command on one node, as it is written. A redirect is its error. */
export async function callNode(
  context: CallContext,
  node: Address,
  named: CommandSpec,
  given: unknown[],
): Promise<Reply> {
  context.router.shutdown.guard(named.name);
  const spec = resolve(named, given);
  checkSupported(spec);
  // WAIT: on a leased connection it would vouch for no write at all.
  if (spec.blocking && spec.fanOut?.to === 'one') throw unsupported(spec.name, spec.fanOut.advice);
  const deferred = new Deferred<Reply>();
  const request = commandRequest(
    spec,
    expand(spec, given),
    withOptions(context, { keyPrefix: '' }),
    deferred,
    0,
  );
  if (request.route.kind === 'blocking') request.route.address = node;
  else request.route = toNode(node);
  if (runsLua(spec.word))
    request.hooks = withFence((reply) =>
      reply instanceof Error ? scriptError(reply, spec, request) : reply,
    );
  else request.hooks = compilesLua(spec) ? withFence(FIRST_ANSWER.afterReply) : FIRST_ANSWER;
  request.slot = NO_SLOT;
  context.router.submit(request);
  return deferred.promise;
}
