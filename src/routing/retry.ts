import { type Address, formatAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import { now } from '../base/timers';
import { isRejection } from '../connection/handshake';
import { ConnectionError } from '../connection/socket';
import type { Node } from '../nodes/node';
import { errorCode } from '../protocol/reader';
import type { Topology } from '../topology/topology';
import type { Backlog } from './backlog';
import type { Dispatcher } from './dispatcher';
import { connectionFailed, endsConnections } from './errors';
import { Isolation } from './isolation';
import { NO_SLOT, type Request, Resend, RetryState } from './request';
import { HalfMigrated, type Redirect, type RetryableError, retryableErrorIn } from './retry-table';
import { ANY_ORDER, TO_REPLICA } from './route';

/** A move and a migration in its wake need this many redirects. More suggest a loop, and back off. */
const PROMPT_ATTEMPTS = 3;

/** How often a request may end a connection that it has to itself. Fewer losses in a row can be bad luck. */
const MOST_LOSSES_ALONE = 6;

/** The most nodes outside the slot map that redirects may have the client hold at once. */
const MOST_STRANGERS = 64;

/** The only code that sends a request a second time. */
export class Retries {
  /** By the error that ended a shared connection, where the requests that were on it go. */
  private readonly isolations = new WeakMap<SlotwiseError, Isolation>();

  constructor(
    private readonly topology: Topology,
    private readonly dispatcher: Dispatcher,
    private readonly backlog: Backlog,
    private readonly events: Events,
  ) {}

  /** Sends a request again after its connection failed, if that is safe. Otherwise gives its error. */
  afterLoss(request: Request, error: SlotwiseError): SlotwiseError | undefined {
    const { route, written } = request;
    if (request.node?.isReader) {
      this.toPrimary(request, error);
      return undefined;
    }
    if (route.kind === 'lease' || isRejection(error) || error.code === 'PROTOCOL')
      return connectionFailed(request, error);
    const needsProof = written && !request.spec.retryable && !request.hooks?.onLost?.(request);
    if (needsProof && !request.settings.idempotent) return connectionFailed(request, error);
    const retry = this.note(request, error);
    retry.inDoubt ||= needsProof;
    if (written && ConnectionError.is('hung-up', error)) this.suspect(request, retry, error);
    if (retry.lossesAlone > MOST_LOSSES_ALONE) return endsConnections(request, error);
    this.announceRetry(request, error.code);
    this.resend(request, retry.attempts - PROMPT_ATTEMPTS);
    return undefined;
  }

  /** A replica could not serve a read, or gave a reply that needs confirming. */
  toPrimary(request: Request, lastError?: Error): void {
    const reader = request.node as Node;
    const refusal = lastError && retryableErrorIn(lastError, reader.address);
    if (refusal?.kind === 'unavailable') reader.exclude();
    if (refusal && errorCode(lastError) === 'NOAUTH') reader.renewConnections();
    if (refusal?.kind === 'MOVED') this.topology.refresh();
    if (lastError)
      this.announceRetry(request, lastError instanceof SlotwiseError ? lastError.code : errorCode(lastError));
    request.route = ANY_ORDER;
    request.written = false;
    request.node = undefined;
    this.dispatcher.dispatch(request);
  }

  /** The request's hooks want another attempt. */
  again(request: Request, how: Resend): void {
    const askAt = how === Resend.Here ? request.retry?.askAt : undefined;
    const retry = this.note(request, request.retry?.lastError);
    retry.askAt = askAt;
    this.resend(request, how.backsOff ? retry.attempts : retry.attempts - PROMPT_ATTEMPTS);
  }

  /** Throws if a redirect cannot be followed. */
  afterRefusal(request: Request, refusal: RetryableError, error: Error): void {
    const retry = this.note(request, error);
    if (refusal.kind === 'MOVED' || refusal.kind === 'ASK') {
      this.redirect(request, refusal, retry);
      return;
    }
    this.announceRetry(request, errorCode(error));
    if (error instanceof HalfMigrated && request.ordered) {
      retry.attempts = 0;
      this.dispatcher.holdBack(request);
      return;
    }
    const node = request.node as Node;
    if (refusal.kind === 'unavailable' && !refusal.mapIsSuspect) node.exclude();
    // Its wait may last the whole migration, so it lets later requests by, once the earlier ones have run.
    const waitsAlone = refusal.kind === 'TRYAGAIN' && Array.isArray(request.keys);
    if (waitsAlone && !this.dispatcher.hasOlderRetries(request)) this.dispatcher.leaveOrder(request);
    if (refusal.kind === 'unavailable' && refusal.mapIsSuspect) this.topology.refresh();
    const goesElsewhere =
      request.slot === NO_SLOT && !request.route.address && this.topology.anyPrimary() !== node;
    // A demotion unblocks calls and refuses writes, and its successor then takes them. So does a new login.
    const mayBeFailover =
      retry.attempts === 1 && ['UNBLOCKED', 'READONLY', 'NOAUTH'].includes(errorCode(error));
    retry.metOutage = refusal.kind === 'unavailable' && !goesElsewhere && !mayBeFailover;
    this.resend(request, (waitsAlone && request.ordered) || goesElsewhere ? 0 : retry.attempts);
  }

  /** Sends parts in the place of a request that got `TRYAGAIN`. */
  inParts(request: Request, parts: Request[]): void {
    const backlog = request.backlog ?? (request.node as Node).backlog;
    for (const part of parts) {
      part.completion = request.completion;
      part.turn = request.turn;
      part.route = request.route === TO_REPLICA ? ANY_ORDER : request.route;
      part.ordered = request.ordered;
      part.retry = new RetryState();
      part.retry.inDoubt = request.retry?.inDoubt ?? false;
      this.backlog.admitPart(part, request, backlog);
    }
    this.announceRetry(request, 'TRYAGAIN');
    this.dispatcher.takeBack(request, 0, parts);
  }

  private redirect(request: Request, redirect: Redirect, retry: RetryState): void {
    const { kind, slot } = redirect;
    const to = this.topology.reachRedirect(redirect.to);
    if (!this.hasRoomFor(to)) {
      // A refresh lets go of those that are idle, and takes in those that have slots.
      this.topology.refresh();
      this.announceRetry(request, kind);
      this.resend(request, retry.attempts);
      return;
    }
    const from = request.node as Node;
    const target = this.topology.nodeAt(to);
    this.events.announce('redirect', {
      kind,
      slot,
      command: request.spec.name,
      from: from.label,
      to: target.label,
    });
    // The server found a key where the command table shows none, or another.
    if (slot !== request.slot) {
      this.dispatcher.leaveOrder(request);
      request.slot = slot;
    }
    from.counters[kind === 'ASK' ? 'ask' : 'moved']++;
    if (kind === 'ASK') retry.askAt = to;
    else {
      this.topology.repoint(slot, target);
      // Behind a load balancer, one address stands for several nodes: another socket may reach another.
      if (target === from) from.endpoint.reconnect();
    }
    const isFirstTry = target !== from && retry.attempts <= PROMPT_ATTEMPTS;
    // An ASK that follows a backoff is the same attempt going on.
    this.resend(request, isFirstTry || (kind === 'ASK' && !retry.wasAsked) ? 0 : retry.attempts);
  }

  private hasRoomFor(address: Address): boolean {
    const { nodes, ids, seeds } = this.topology;
    return nodes.size < ids.size + seeds.length + MOST_STRANGERS || nodes.has(formatAddress(address));
  }

  private note(request: Request, lastError: Error | undefined): RetryState {
    request.retry ??= new RetryState();
    const { retry } = request;
    if (request.route === TO_REPLICA) request.route = ANY_ORDER;
    retry.attempts++;
    retry.lastError = lastError;
    retry.metOutage = false;
    retry.failedTarget = undefined;
    retry.wasAsked = retry.askAt !== undefined;
    retry.askAt = undefined;
    request.written = false;
    return retry;
  }

  /** A server has hung up on the request, which may be the cause, unless the node's shared connection is gone too. */
  private suspect({ route, node }: Request, retry: RetryState, error: SlotwiseError): void {
    const { isolation } = retry;
    if (route.kind === 'blocking' && route.hasWaited) retry.lossesAlone = 0;
    else if (route.kind === 'blocking' || route.kind === 'session') {
      if (node?.open) retry.lossesAlone++;
    } else if (isolation === undefined) {
      const shared = this.isolations.get(error) ?? new Isolation();
      this.isolations.set(error, shared);
      retry.isolation = shared.join();
    } else if (node?.open) {
      if (isolation.wasAlone(error)) retry.lossesAlone++;
      retry.isolation = isolation.halve(error);
    }
  }

  private resend(request: Request, failedAttempts: number): void {
    const { route } = request;
    if (route.kind === 'session' && !route.keepsOrder) route.session.giveBack(request.node as Node);
    if (route.kind === 'blocking') this.backlog.moveDeadline(request, route.retryDeadline(now()));
    // Trouble on a migration's target is no reason for the keys that are still on the source to wait.
    if (failedAttempts > 0 && request.ordered && request.retry?.wasAsked) this.dispatcher.holdBack(request);
    else this.dispatcher.takeBack(request, failedAttempts);
  }

  private announceRetry({ spec, node }: Request, reason: string): void {
    const { label, counters } = node as Node;
    counters.retries++;
    this.events.announce('retry', { reason, command: spec.name, node: label });
  }
}
