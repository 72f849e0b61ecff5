import { formatAddress } from '../base/address';
import { type Outcome, SlotwiseError } from '../base/errors';
import type { Node } from '../nodes/node';
import { errorCode, serverError } from '../protocol/reader';
import type { Topology } from '../topology/topology';
import type { Interruption, Limits } from './backlog';
import { NO_SLOT, type Request } from './request';

/** What holds a request up, as words to follow "it". */
export interface Holdup {
  reason: string;
  node?: Node | undefined;
  cause?: unknown;
}

/** Errors that a server gives before it runs a command. A script's own errors do not come this way. */
const BEFORE_RUNNING = new Set(['CROSSSLOT', 'NOAUTH', 'NOSCRIPT']);

const MAY_HAVE_RUN = 'It may or may not have run: check before you repeat it.';

/** What is proven of a request that has no reply. */
export function outcomeOf(request: Request): Outcome {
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
export function connectionFailed(request: Request, cause: SlotwiseError): SlotwiseError {
  const command = request.spec.name;
  const outcome = outcomeOf(request);
  const message = request.written
    ? `${command} was sent, but got no reply. ${cause.message} ${MAY_HAVE_RUN}`
    : cause.message;
  return new SlotwiseError(cause.code, message, { outcome, command, node: cause.node, cause });
}

export function queueFull(command: string, node: Node | undefined, limits: Limits): SlotwiseError {
  return new SlotwiseError(
    'QUEUE_FULL',
    `${command} was not sent: the backlog for ${node?.label ?? 'slots with no known node'} is at its limit ` +
      `(maxQueuedCommands: ${limits.commands}, maxQueuedBytes: ${limits.bytes}). Slow down, or raise the limit.`,
    { outcome: 'not-applied', command, node: node?.label, cause: node?.failure },
  );
}

export function clientClosed(command: string): SlotwiseError {
  return new SlotwiseError('CLOSED', `${command} was not sent: the client has been closed.`, {
    outcome: 'not-applied',
    command,
  });
}

export function interrupted(request: Request, why: Interruption, holdup: Holdup): SlotwiseError {
  const { name } = request.spec;
  const { timeoutMs, signal } = request.settings;
  const outcome = outcomeOf(request);
  const what = {
    TIMEOUT: `did not finish within timeoutMs (${timeoutMs})`,
    ABORTED: 'was aborted',
    CLOSED: 'was ended by close()',
  }[why];
  const effect =
    outcome === 'not-applied' ? ' It did not run.' : request.spec.retryable ? '' : ` ${MAY_HAVE_RUN}`;
  return new SlotwiseError(why, `${name} ${what}: it ${holdup.reason.replace(/\.$/, '')}.${effect}`, {
    outcome,
    command: name,
    node: holdup.node?.label,
    cause: why === 'ABORTED' ? signal?.reason : holdup.cause,
  });
}

/** Explains a request that is in flight, or in a queue that waits for `awaited`. */
export function holdupOf(request: Request, awaited: Node | undefined, topology: Topology): Holdup {
  const { slot, retry, blocked, pinned } = request;
  const node =
    request.node ?? awaited ?? (pinned ? topology.nodes.get(formatAddress(pinned)) : topology.owners[slot]);
  const forSlot = slot === NO_SLOT ? '' : ` for slot ${slot}`;
  if (node && (blocked?.awaitsLease || request.session?.awaitsLease(node))) {
    return {
      node,
      reason: `waited for a leased connection to ${node.label}. If all are in use, raise pool.max`,
    };
  }
  if (node && blocked?.interruption) return { node, reason: `was waiting for an item on ${node.label}` };
  if (node && request.written)
    return { node, reason: `was sent${forSlot} to ${node.label}, which has not answered` };
  if (!topology.loaded && !pinned) {
    const { failures } = topology;
    const reason = `waited for the slot map. ${failures.map(({ message }) => message).join(' ')}`;
    return { reason, cause: failures[0] };
  }
  if (node?.failure) {
    return {
      node,
      reason: `waited for ${node.label}${forSlot}. ${node.failure.message}`,
      cause: node.failure,
    };
  }
  if (node === undefined && slot !== NO_SLOT) {
    return { reason: `needs slot ${slot}, which no node serves. Assign the slot, or repair the cluster` };
  }
  const cause = retry?.lastError ?? request.queue?.lastError;
  if (cause === undefined) return { node, reason: `waited its turn${forSlot}` };
  const advice = errorCode(cause) === 'TRYAGAIN' ? '. The slot is half migrated: finish moving it' : '';
  return { node, reason: `was held up${forSlot} by: ${cause.message}${advice}`, cause };
}
