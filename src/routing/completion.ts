import { SlotwiseError } from '../base/errors';
import { now, queueMicrotask } from '../base/timers';
import { checkReply, stripPrefix, transformReply } from '../commands/replies';
import type { Node } from '../nodes/node';
import { errorCode, firstUnsafeInteger, type RawReply } from '../protocol/reader';
import type { Topology } from '../topology/topology';
import type { Backlog, Interruption } from './backlog';
import type { Dispatcher } from './dispatcher';
import * as errors from './errors';
import type { KeyLocks } from './key-locks';
import { looksEmpty } from './replica-reads';
import { NO_FRAME, type Request, Resend } from './request';
import type { Retries } from './retry';
import { type RetryableError, retryableErrorIn } from './retry-table';
import { TO_REPLICA } from './route';
import type { Shutdown } from './shutdown';

/** The way back: judges each reply, loss and interruption, and settles each request exactly once. */
export class Completion {
  writeObserver: ((request: Request) => void) | undefined = undefined;

  constructor(
    private readonly topology: Topology,
    private readonly backlog: Backlog,
    private readonly locks: KeyLocks,
    private readonly dispatcher: Dispatcher,
    private readonly retries: Retries,
    private readonly shutdown: Shutdown,
  ) {}

  onReply(request: Request, reply: RawReply, unsafeInteger: bigint | undefined): void {
    if (request.settled) {
      this.backlog.forget(request);
    } else if (request.route === TO_REPLICA && !this.trustsReplica(request, reply)) {
      this.retries.toPrimary(request, reply instanceof Error ? reply : undefined);
    } else if (request.hooks === undefined) {
      this.answer(request, reply, unsafeInteger);
    } else {
      const opened = request.hooks.afterReply(reply, request);
      if (opened instanceof Resend) this.retries.again(request, opened);
      else this.answer(request, opened, firstUnsafeInteger(opened));
    }
  }

  onLost(request: Request, error: SlotwiseError): void {
    if (request.settled) {
      this.backlog.forget(request);
      return;
    }
    const interruption = interruptionOf(request);
    if (interruption) {
      this.abandon(request, interruption);
      return;
    }
    const failure = this.retries.afterLoss(request, error);
    if (failure) this.fail(request, failure);
  }

  /**
   * It is too late to send it. It stays provably not applied until its deadline, and holds up nothing meanwhile. If that
   * is a guess about its signal, which may never fire, it fails now.
   */
  onShed(request: Request, isGuess: boolean): void {
    if (request.settled || (!isGuess && request.lockWaiter === undefined)) return;
    // Not from within the write, which those behind it may start again.
    queueMicrotask(() => {
      if (!isGuess) this.locks.leave(request);
      else if (!request.settled) this.fail(request, errors.overloaded(request));
    });
  }

  interrupt(request: Request, why: Interruption): void {
    const { route, written, settled } = request;
    if (settled) return;
    if (why === 'ABORTED' && written && route.kind !== 'blocking') noteSignal(request);
    const isWithdrawn = route.kind === 'blocking' && why !== 'TIMEOUT';
    if (isWithdrawn) route.interrupt(why);
    // A blocked write may have taken an item, which only the server's answer can tell.
    if (!isWithdrawn || !written || request.spec.retryable) this.abandon(request, why, written);
  }

  observe(request: Request): void {
    if (this.writeObserver !== undefined && !request.spec.retryable) this.writeObserver(request);
  }

  /** Makes new requests wait for those in flight in their slot. */
  holdAll(): void {
    this.dispatcher.holdAll();
  }

  succeed(request: Request, value: unknown): void {
    this.settle(request);
    request.receiver.resolve(value, request.index);
  }

  fail(request: Request, error: SlotwiseError, isOwed = false): void {
    const node = request.node ?? this.topology.owners[request.slot];
    (node?.counters ?? this.topology.unattributed).errors++;
    this.settle(request, isOwed);
    request.receiver.reject(error, request.index);
  }

  /** Takes the request out of everything that it is in. `isOwed` says that a connection has yet to answer it. */
  settle(request: Request, isOwed = false): void {
    request.settled = true;
    request.frame = NO_FRAME;
    this.observe(request);
    request.hooks?.onSettled?.();
    if (request.route.kind === 'session') request.route.session.onSettled(request);
    request.retry?.isolation?.leave();
    if (request.window !== undefined) this.backlog.slide(request.window, request);
    this.backlog.release(request, isOwed);
    this.dispatcher.remove(request);
    if (request.lockWaiter !== undefined) this.locks.leave(request);
    if (this.shutdown.begun) this.shutdown.check();
  }

  private trustsReplica({ node, spec }: Request, reply: RawReply): boolean {
    if (!node?.isReader) return true;
    return !(reply instanceof Error) && (node.profile.missesAreReliable || !looksEmpty(reply, spec));
  }

  private answer(request: Request, reply: RawReply, unsafeInteger: bigint | undefined): void {
    const { settings, spec } = request;
    const { shape } = spec;
    if (typeof reply === 'object' && reply instanceof Error) {
      this.onError(request, reply);
      return;
    }
    // The reply to a plain command on one key goes to its caller unread.
    if (!spec.singleKey || shape !== undefined || request.hooks !== undefined)
      checkReply(spec.word, request.frame, reply, spec.fanOut);
    if (unsafeInteger !== undefined && !settings.bigints) {
      this.fail(request, errors.unsafeIntegerError(spec.name, unsafeInteger, request.node?.label));
    } else {
      if (request.retry !== undefined) this.dispatcher.parked.cancelBackoffs();
      if (settings.keyPrefix !== '') stripPrefix(settings.keyPrefix, spec, reply);
      this.succeed(request, shape === undefined ? reply : transformReply(shape, reply, settings.bigints));
    }
  }

  private onError(request: Request, error: Error): void {
    const node = request.node as Node;
    const { route } = request;
    const refusal = retryableErrorIn(error, node.address);
    const interruption = interruptionOf(request);
    if (route.kind === 'lease') route.wasRefused = refusal !== undefined;
    // A lone server's name passes to its successor, which only a new connection reaches.
    if (this.topology.standalone && errorCode(error) === 'READONLY') node.endpoint.reconnect();
    // The login has lapsed, or the server has come to want one. A new connection logs in, or shows why it cannot.
    if (refusal && errorCode(error) === 'NOAUTH') node.renewConnections();
    // A server that is demoted unblocks its clients, and then hangs up on them.
    if (refusal && errorCode(error) === 'UNBLOCKED') node.pool.expire();
    if (interruption && (refusal || errorCode(error) === 'UNBLOCKED')) {
      request.written = false;
      this.abandon(request, interruption);
    } else if (refusal && route.kind !== 'lease') this.onRefusal(request, refusal, error);
    else
      this.fail(
        request,
        error instanceof SlotwiseError ? error : errors.answeredWithError(request, error, node),
      );
  }

  private onRefusal(request: Request, refusal: RetryableError, error: Error): void {
    const parts = refusal.kind === 'TRYAGAIN' ? request.receiver.divide?.(request.index) : undefined;
    if (parts) {
      this.retries.inParts(request, parts);
      this.settle(request);
      return;
    }
    try {
      this.retries.afterRefusal(request, refusal, error);
    } catch (unmapped) {
      this.fail(request, errors.connectionFailed(request, unmapped as SlotwiseError));
    }
  }

  /** Gives up on a request, and with it on the pieces of its batch that wait for the same node. */
  private abandon(request: Request, why: Interruption, isOwed = false): void {
    const holdup = this.holdupOf(request);
    const shared = new Map<string, SlotwiseError>();
    for (const piece of [request, ...(request.window?.takeRest() ?? [])]) {
      const kind = `${piece.command} ${errors.outcomeOf(piece)}`;
      const error = shared.get(kind) ?? errors.interrupted(piece, why, holdup);
      shared.set(kind, error);
      if (!piece.settled) this.fail(piece, error, isOwed);
    }
  }

  private holdupOf(request: Request): errors.Holdup {
    const { queue, route, slot } = request;
    if (this.locks.isWaiting(request))
      return { reason: `waited for an earlier command on its key, in slot ${slot}` };
    const { parked } = this.dispatcher;
    const awaited = queue && parked.nodeAwaitedBy(queue);
    if (awaited && queue && parked.awaitsLease(queue)) {
      const reason = `waited for a leased connection to ${awaited.label}. If all are in use, raise pool.max`;
      return { node: awaited, reason };
    }
    if (route.kind === 'placeholder' && this.topology.loaded)
      return { reason: 'waited for a server to answer a question that must come first' };
    return errors.holdupOf(request, awaited, this.topology);
  }
}

/** A signal that is a timeout is its caller's true deadline, which congestion control can learn in no other way. */
function noteSignal({ node, expiresAt, settings: { signal, timeoutMs } }: Request): void {
  if (signal?.reason?.name === 'TimeoutError' && timeoutMs < Infinity)
    node?.open?.congestion.onSignalTimeout(now() - (expiresAt - timeoutMs));
}

/** Set if the request is blocked on a server, and its caller has stopped waiting. */
function interruptionOf({ route }: Request): Interruption | undefined {
  return route.kind === 'blocking' ? route.interruption : undefined;
}
