import { formatAddress } from '../base/address';
import { type Outcome, SlotwiseError } from '../base/errors';
import type { Node } from '../nodes/node';
import { errorCode, serverError } from '../protocol/reader';
import type { Topology } from '../topology/topology';
import type { Interruption, Limits, Waiter } from './backlog';
import { NO_SLOT, type Request } from './request';

/** What holds a request up, as words to follow "it". */
export interface Holdup {
  reason: string;
  node?: Pick<Node, 'label'> | undefined;
  cause?: unknown;
}

/** Errors that a server gives before it runs a command. A script's own errors do not come this way. */
const BEFORE_RUNNING = new Set(['CROSSSLOT', 'NOAUTH', 'NOSCRIPT']);

const MAY_HAVE_RUN = 'It may or may not have run: check before you repeat it.';

/** A request, or a wait, which has none of a request's history. */
type Failed = Pick<Waiter, 'command' | 'settings'> & Partial<Pick<Request, 'written' | 'retry' | 'spec'>>;

/** What is proven of a request that has no reply. */
export function outcomeOf(request: Failed): Outcome {
  return request.written || request.retry?.inDoubt ? 'unknown' : 'not-applied';
}

/** The server answered with an error. Its own commands check before they write; a script may fail midway. */
export function answeredWithError(request: Request, error: Error, node: Node): SlotwiseError {
  const { name, atomic } = request.spec;
  const isUnknown = error.message.startsWith('ERR unknown command');
  const ranNothing = (atomic || isUnknown || BEFORE_RUNNING.has(errorCode(error))) && !request.retry?.inDoubt;
  return serverError(error, {
    outcome: ranNothing ? 'not-applied' : 'unknown',
    command: name,
    node: node.label,
  });
}

export function unsafeIntegerError(command: string, value: bigint, node: string | undefined): SlotwiseError {
  return new SlotwiseError(
    'INTEGER_RANGE',
    `${command} ran, but a number would round its reply. It is in error.value; with({ bigints: true }) returns it.`,
    { outcome: 'applied', command, node, value },
  );
}

/** The connection failed, or was turned away, and the request will not be sent again. */
export function connectionFailed(request: Failed, cause: SlotwiseError): SlotwiseError {
  const { command } = request;
  const outcome = outcomeOf(request);
  const message = request.written
    ? `${command} was sent, but got no reply. ${cause.message} ${MAY_HAVE_RUN}`
    : cause.message;
  return new SlotwiseError(cause.code, message, { outcome, command, node: cause.node, cause });
}

/** The server has hung up on the request again and again, on connections that carried nothing else. */
export function endsConnections(request: Request, cause: SlotwiseError): SlotwiseError {
  const { command } = request;
  const message =
    `${command} ends every connection to ${cause.node} that carries it, so it is not sent again. Most likely its ` +
    "reply is over the server's client-output-buffer-limit, or its arguments are over client-query-buffer-limit " +
    'or proto-max-bulk-len.';
  return new SlotwiseError(cause.code, message, { outcome: 'unknown', command, node: cause.node, cause });
}

export function queueFull(command: string, node: Node | undefined, limits: Limits): SlotwiseError {
  return new SlotwiseError(
    'QUEUE_FULL',
    `${command} was not sent: the backlog for ${node?.label ?? 'slots with no known node'} is at its limit ` +
      `(maxQueuedCommands: ${limits.commands}, maxQueuedBytes: ${limits.bytes}). Slow down, or raise the limit.`,
    { outcome: 'not-applied', command, node: node?.label, cause: node?.failure },
  );
}

export function overloaded(request: Request): SlotwiseError {
  const { command, node } = request;
  const message = `${command} was not sent: ${node?.label} is offered more than it can answer before the calls' signals time out.`;
  return new SlotwiseError('QUEUE_FULL', message, {
    outcome: outcomeOf(request),
    command,
    node: node?.label,
  });
}

export function clientClosed(command: string): SlotwiseError {
  return new SlotwiseError('CLOSED', `${command} was not sent: the client has been closed.`, {
    outcome: 'not-applied',
    command,
  });
}

export function interrupted(request: Failed, why: Interruption, holdup: Holdup): SlotwiseError {
  const name = request.command;
  const { timeoutMs, signal } = request.settings;
  const outcome = outcomeOf(request);
  const what = {
    TIMEOUT: `did not finish within timeoutMs (${timeoutMs})`,
    ABORTED: 'was aborted',
    CLOSED: 'was ended by close()',
    UNAVAILABLE: 'failed fast',
  }[why];
  const effect =
    outcome === 'not-applied' ? ' It did not run.' : request.spec?.retryable ? '' : ` ${MAY_HAVE_RUN}`;
  // An attempt was lost and may have run, which UNAVAILABLE must never mean.
  const code = why === 'UNAVAILABLE' && outcome === 'unknown' ? 'CONNECTION_LOST' : why;
  return new SlotwiseError(code, `${name} ${what}: it ${holdup.reason.replace(/\.$/, '')}.${effect}`, {
    outcome,
    command: name,
    node: holdup.node?.label,
    cause: why === 'ABORTED' ? signal?.reason : holdup.cause,
  });
}

/** Explains a request that is in flight, or in a queue that waits for `awaited`. */
export function holdupOf(request: Request, awaited: Node | undefined, topology: Topology): Holdup {
  const { slot, retry, route } = request;
  const named = route.address && topology.nodes.get(formatAddress(route.address));
  const node = request.node ?? awaited ?? (route.address ? named : topology.owners[slot]);
  if (node && route.kind === 'blocking' && route.interruption)
    return { node, reason: `was waiting for an item on ${node.label}` };
  if (node && request.written)
    return { node, reason: `was sent${forSlot(slot)} to ${node.label}, which has not answered` };
  if (request.node?.open?.congestion.isCongested)
    return {
      node,
      reason: `was held back, as ${request.node.label} is offered more than it can answer in time`,
    };
  return slotHoldup(slot, node, topology, retry?.lastError ?? request.queue?.lastError);
}

/** Explains a wait for a slot's node, which may last have given this error. */
export function slotHoldup(slot: number, node: Node | undefined, topology: Topology, cause?: Error): Holdup {
  if (!topology.loaded && node === undefined) {
    const { failures } = topology;
    const reason = `waited for the slot map. ${failures.map(({ message }) => message).join(' ')}`;
    return { reason, cause: failures[0] };
  }
  if (node?.failure) {
    const { failure, label } = node;
    return { node, reason: `waited for ${label}${forSlot(slot)}. ${failure.message}`, cause: failure };
  }
  if (node === undefined && slot !== NO_SLOT) {
    return { reason: `needs slot ${slot}, which no node serves. Assign the slot, or repair the cluster` };
  }
  if (cause === undefined) return { node, reason: `waited its turn${forSlot(slot)}` };
  const advice = errorCode(cause) === 'TRYAGAIN' ? '. The slot is half migrated: finish moving it' : '';
  return { node, reason: `was held up${forSlot(slot)} by: ${cause.message}${advice}`, cause };
}

function forSlot(slot: number): string {
  return slot === NO_SLOT ? '' : ` for slot ${slot}`;
}
