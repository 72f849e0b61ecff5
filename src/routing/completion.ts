import { SlotwiseError } from '../base/errors';
import { now } from '../base/timers';
import { checkReply, stripPrefix, transformReply } from '../commands/replies';
import type { Node } from '../nodes/node';
import { errorCode, firstUnsafeInteger, type RawReply } from '../protocol/reader';
import type { Topology } from '../topology/topology';
import type { Backlog, BatchWindow, Interruption } from './backlog';
import type { Dispatcher } from './dispatcher';
import * as failures from './errors';
import type { Gate } from './gate';
import type { KeyLocks } from './key-locks';
import { looksEmpty } from './replica-reads';
import { NO_FRAME, type Request, Resend } from './request';
import type { Retries } from './retry';
import { type RetryableError, retryableErrorIn } from './retry-table';
import type { Shutdown } from './shutdown';

/** The way back: judges each reply, loss and interruption, and settles each request exactly once. */
export class Completion {
  writeObserver: ((request: Request) => void) | undefined = undefined;

  constructor(
    private readonly topology: Topology,
    private readonly backlog: Backlog,
    private readonly gate: Gate,
    private readonly locks: KeyLocks,
    private readonly dispatcher: Dispatcher,
    private readonly retries: Retries,
    private readonly shutdown: Shutdown,
  ) {}

  onReply(request: Request, reply: RawReply, unsafeInteger: bigint | undefined): void {
    if (request.mayUseReplica && !this.trustsReplica(request, reply)) {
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
    if (this.retries.afterLoss(request, error)) return;
    const interruption = request.blocked?.interruption;
    if (interruption) this.abandon(request, interruption);
    else this.fail(request, failures.connectionFailed(request, error));
  }

  interrupt(request: Request, why: Interruption): void {
    if (request.settled) return;
    const mayTakeItem = request.written && !request.spec.retryable;
    if (request.blocked && mayTakeItem && why !== 'TIMEOUT') request.blocked.interrupt(why);
    else this.abandon(request, why);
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

  fail(request: Request, error: SlotwiseError): void {
    const node = request.node ?? this.topology.owners[request.slot];
    (node?.counters ?? this.topology.unattributed).errors++;
    this.settle(request);
    request.receiver.reject(error, request.index);
  }

  /** Takes the request out of everything that it is in. */
  settle(request: Request): void {
    request.settled = true;
    request.frame = NO_FRAME;
    this.observe(request);
    request.hooks?.onSettled?.();
    request.session?.onSettled(request);
    if (this.gate.closed) this.gate.remove(request);
    this.backlog.release(request);
    if (request.window !== undefined) this.slide(request.window);
    this.dispatcher.remove(request);
    if (this.locks.active) this.locks.leave(request);
    if (this.shutdown.begun) this.shutdown.check();
  }

  /** Starts as many of a large batch's pieces as there is room for. */
  slide(window: BatchWindow): void {
    for (let piece = window.take(); piece; piece = window.take())
      this.backlog.admit(piece, window.backlog, now());
  }

  private trustsReplica({ node, spec }: Request, reply: RawReply): boolean {
    if (!node?.isReader) return true;
    return !(reply instanceof Error) && (node.profile.missesAreReliable || !looksEmpty(reply, spec));
  }

  private answer(request: Request, reply: RawReply, unsafeInteger: bigint | undefined): void {
    const { shape, settings, spec } = request;
    if (typeof reply === 'object' && reply instanceof Error) {
      this.onError(request, reply);
      return;
    }
    // The reply to a plain command on one key goes to its caller unread.
    if (!spec.singleKey || shape !== undefined || request.hooks !== undefined)
      checkReply(spec.word, request.frame, reply, spec.fanOut);
    if (unsafeInteger !== undefined && !settings.bigints) {
      this.fail(request, failures.unsafeIntegerError(spec.name, unsafeInteger, request.node?.label));
    } else {
      if (request.retry !== undefined) this.dispatcher.parked.cancelBackoffs();
      if (settings.keyPrefix !== '') stripPrefix(settings.keyPrefix, spec, reply);
      this.succeed(request, shape === undefined ? reply : transformReply(shape, reply, settings.bigints));
    }
  }

  private onError(request: Request, error: Error): void {
    const node = request.node as Node;
    const refusal = request.retry?.isBound ? undefined : retryableErrorIn(error, node.address);
    const interruption = request.blocked?.interruption;
    // A lone server's name passes to its successor, which only a new connection reaches.
    if (this.topology.standalone && errorCode(error) === 'READONLY') node.reconnect();
    if (interruption && (refusal || errorCode(error) === 'UNBLOCKED')) {
      request.written = false;
      this.abandon(request, interruption);
    } else if (refusal) this.onRefusal(request, refusal, error);
    else
      this.fail(
        request,
        error instanceof SlotwiseError ? error : failures.answeredWithError(request, error, node),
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
      this.fail(request, failures.connectionFailed(request, unmapped as SlotwiseError));
    }
  }

  /** Gives up on a request, and with it on the pieces of its batch that wait for the same node. */
  private abandon(request: Request, why: Interruption): void {
    const awaited = request.queue && this.dispatcher.parked.nodeAwaitedBy(request.queue);
    const holdup = this.locks.isWaiting(request)
      ? { reason: `waited for an earlier command on its key, in slot ${request.slot}` }
      : failures.holdupOf(request, awaited, this.topology);
    const errors = new Map<string, SlotwiseError>();
    for (const piece of [request, ...(request.window?.takeRest() ?? [])]) {
      const kind = `${piece.spec.name} ${failures.outcomeOf(piece)}`;
      const error = errors.get(kind) ?? failures.interrupted(piece, why, holdup);
      errors.set(kind, error);
      if (!piece.settled) this.fail(piece, error);
    }
  }
}
