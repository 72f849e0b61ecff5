import type { Address } from '../base/address';
import { now } from '../base/deadlines';
import { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import type { ConnectionSettings } from '../connection/settings';
import type { PoolSettings } from '../nodes/leases';
import type { Loan } from '../nodes/loan';
import { Backlog, type Node } from '../nodes/node';
import { errorCode, firstWide, type RawReply } from '../protocol/replies';
import { Topology } from '../topology/topology';
import { Admission, type Interruption } from './admission';
import { Dispatcher } from './dispatcher';
import * as failures from './failures';
import { Gate } from './gate';
import { KeyLocks } from './key-locks';
import { refusalIn } from './refusal';
import { Detour, NO_FRAME, NO_SLOT, type Request, Resend } from './request';
import { Retries } from './retries';
import { shapeReply } from './shapes';
import { Shutdown } from './shutdown';
import { type Limits, Window } from './window';

export interface RouterSettings {
  seeds: readonly Address[];
  connection: ConnectionSettings;
  pool: PoolSettings;
  limits: Limits;
  refreshIntervalMs: number;
}

/** Sees each request from its submission to its one settlement. */
export class Router {
  readonly topology: Topology;
  readonly shutdown: Shutdown;
  private readonly admission: Admission;
  private readonly dispatcher: Dispatcher;
  private readonly retries: Retries;
  private readonly locks = new KeyLocks((request) => this.dispatcher.dispatch(request));
  private readonly gate = new Gate((request) => this.pass(request));
  /** For requests whose node is not known. */
  readonly unrouted = new Backlog();

  constructor({ seeds, connection, pool, limits, refreshIntervalMs }: RouterSettings, events: Events) {
    this.admission = new Admission(limits, (request, why) => this.interrupt(request, why));
    this.topology = new Topology(
      seeds,
      refreshIntervalMs,
      {
        connection,
        pool,
        events,
        onNodeChange: (node, error) => this.dispatcher.onNodeChange(node, error),
        onNodeLost: (node) => this.topology.onNodeLost(node),
      },
      {
        onSlotMoving: (slot) => this.dispatcher.hold(slot),
        onMapChange: () => this.dispatcher.waiting.wakeAll(),
        onMapRefused: (error) => this.dispatcher.turnAway(undefined, error),
        isWaitingFor: (node) => this.dispatcher.waiting.isWaitingFor(node),
      },
    );
    this.dispatcher = new Dispatcher(this.topology, this.admission, {
      onMapReady: (request) => this.succeed(request, null),
      onTurnedAway: (request, error) => this.fail(request, failures.connectionFailed(request, error)),
    });
    this.retries = new Retries(this.topology, this.dispatcher, this.admission, events);
    this.shutdown = new Shutdown(this.admission, this.topology, (request) =>
      this.interrupt(request, 'CLOSED'),
    );
  }

  /** Whether requests wait for a command to be looked up. */
  get isLookingUp(): boolean {
    return this.gate.occupied;
  }

  submit(request: Request): void {
    if (this.track(request)) this.enter(request);
  }

  /** Sends a request on this very connection, once. Whatever comes back is its answer. */
  submitOn(loan: Loan, request: Request): void {
    request.detour ??= new Detour();
    request.detour.isBound = true;
    request.pinned = loan.node.address;
    request.ordered = false;
    if (!this.track(request)) return;
    request.node = loan.node;
    if (loan.lease) request.envelope?.prepare?.(request, loan.node, loan.lease.connection);
    loan.send(request);
  }

  /** Starts a request's deadline, without sending it. Returns false if it has been rejected instead. */
  track(request: Request): boolean {
    const node = this.ownerOf(request);
    const refusal = this.refusalOf(request, node);
    if (refusal !== undefined) {
      request.receiver.reject(refusal, request.index);
      return false;
    }
    request.router = this;
    this.admission.admit(request, node?.backlog ?? this.unrouted, now());
    return true;
  }

  /** Ends a request and tells nobody. */
  untrack(request: Request): void {
    if (!request.settled) this.settle(request);
  }

  /** Submits the pieces of one batch, which share their settings. A node takes all of its pieces, or none. */
  submitAll(requests: readonly Request[]): void {
    const [first] = requests;
    if (first === undefined) return;
    if (!this.admission.takesWhole(requests) || this.refusalOf(first, this.ownerOf(first))) {
      this.submitInWindows(requests);
      return;
    }
    const start = now();
    for (const request of requests) {
      this.admission.admit(request, this.ownerOf(request)?.backlog ?? this.unrouted, start);
      this.enter(request);
    }
  }

  onReply(request: Request, reply: RawReply, wide: bigint | undefined): void {
    if (request.envelope === undefined) {
      this.answer(request, reply, wide);
      return;
    }
    const opened = request.envelope.open(reply, request);
    if (opened instanceof Resend) this.retries.again(request, opened);
    else this.answer(request, opened, firstWide(opened));
  }

  onLost(request: Request, error: SlotwiseError): void {
    if (this.retries.afterLoss(request, error)) return;
    const interruption = request.blocked?.interruption;
    if (interruption) this.abandon(request, interruption);
    else this.fail(request, failures.connectionFailed(request, error));
  }

  /** Makes new requests wait for those in flight in their slot. */
  holdAll(): void {
    this.dispatcher.holdAll();
  }

  private answer(request: Request, reply: RawReply, wide: bigint | undefined): void {
    const { shape, settings } = request;
    if (typeof reply === 'object' && reply instanceof Error) this.onError(request, reply);
    else if (wide !== undefined && !settings.bigints) {
      this.fail(request, failures.integerTooWide(request.facts.name, wide, request.node?.label));
    } else {
      if (request.detour !== undefined) this.dispatcher.waiting.hurry();
      this.succeed(request, shape === undefined ? reply : shapeReply(shape, reply, settings.bigints));
    }
  }

  private onError(request: Request, error: Error): void {
    const node = request.node as Node;
    const refusal = request.pinned ? undefined : refusalIn(error, node.address);
    const interruption = request.blocked?.interruption;
    const parts = refusal?.kind === 'TRYAGAIN' ? request.receiver.divide?.(request.index) : undefined;
    if (interruption && (refusal || errorCode(error) === 'UNBLOCKED')) {
      request.written = false;
      this.abandon(request, interruption);
    } else if (parts) {
      this.retries.inParts(request, parts);
      this.settle(request);
    } else if (refusal) {
      this.retries.afterRefusal(request, refusal, error);
      // Its wait may be long, and it no longer has a place in the order to guard.
      if (!request.ordered && request.claim?.optional) {
        request.claim = undefined;
        this.locks.leave(request);
      }
    } else
      this.fail(
        request,
        error instanceof SlotwiseError ? error : failures.answeredWithError(request, error, node),
      );
  }

  private ownerOf({ slot, pinned }: Request): Node | undefined {
    if (slot !== NO_SLOT) return this.topology.owners[slot];
    return pinned && !this.shutdown.finished ? this.topology.nodeAt(pinned) : undefined;
  }

  private refusalOf(request: Request, node: Node | undefined): SlotwiseError | undefined {
    if (request.blocked ? this.shutdown.begun : this.shutdown.finished)
      return failures.clientClosed(request.facts.name);
    if (request.settings.signal?.aborted)
      return failures.interrupted(request, 'ABORTED', { reason: 'was not sent' });
    if (!this.admission.isFull(node?.backlog ?? this.unrouted)) return undefined;
    return failures.queueFull(request.facts.name, node, this.admission.limits);
  }

  private submitInWindows(requests: readonly Request[]): void {
    const windows = new Map<Node | undefined, Window | SlotwiseError>();
    for (const request of requests) {
      const node = this.ownerOf(request);
      let window = windows.get(node);
      if (window === undefined) {
        window =
          this.refusalOf(request, node) ??
          new Window(node?.backlog ?? this.unrouted, this.admission.windowLimits);
        windows.set(node, window);
      }
      if (window instanceof SlotwiseError) {
        request.receiver.reject(window, request.index);
        continue;
      }
      // A blocking piece may take any time, so it must neither clog a window nor end one.
      if (request.blocked) this.admission.admit(request, window.backlog, now());
      else window.add(request);
      this.enter(request);
    }
    for (const window of windows.values()) if (window instanceof Window) this.slide(window);
  }

  private slide(window: Window): void {
    for (let piece = window.take(); piece; piece = window.take())
      this.admission.admit(piece, window.backlog, now());
  }

  private enter(request: Request): void {
    request.router = this;
    if (request.provisional !== undefined || (this.gate.closed && request.slot !== NO_SLOT))
      this.gate.add(request);
    else if (request.claim === undefined && !this.locks.active) this.dispatcher.dispatch(request, true);
    else this.locks.enter(request);
  }

  /** Lets a request on from the gate. One that was planned on a guess is planned again. */
  private pass(request: Request): void {
    if (request.provisional === undefined) {
      this.enter(request);
      return;
    }
    try {
      const planned = request.provisional.replan();
      if (planned) {
        planned.session = request.session;
        this.admission.admitPart(planned, request, request.backlog ?? this.unrouted);
        this.enter(planned);
      }
      this.settle(request);
    } catch (error) {
      this.fail(request, error as SlotwiseError);
    }
  }

  private interrupt(request: Request, why: Interruption): void {
    if (request.settled) return;
    const mayTakeItem = request.written && !request.facts.repeatable;
    if (request.blocked && mayTakeItem && why !== 'TIMEOUT') request.blocked.interrupt(why);
    else this.abandon(request, why);
  }

  /** Gives up on a request, and with it on the pieces of its batch that wait for the same node. */
  private abandon(request: Request, why: Interruption): void {
    const holdup = this.locks.isWaiting(request)
      ? { reason: `waited for an earlier command on its key, in slot ${request.slot}` }
      : failures.holdupOf(
          request,
          request.line && this.dispatcher.waiting.nodeAwaitedBy(request.line),
          this.topology,
        );
    const errors = new Map<string, SlotwiseError>();
    for (const piece of [request, ...(request.window?.takeRest() ?? [])]) {
      const kind = `${piece.facts.name} ${failures.outcomeOf(piece)}`;
      const error = errors.get(kind) ?? failures.interrupted(piece, why, holdup);
      errors.set(kind, error);
      if (!piece.settled) this.fail(piece, error);
    }
  }

  private succeed(request: Request, value: unknown): void {
    this.settle(request);
    request.receiver.resolve(value, request.index);
  }

  private fail(request: Request, error: SlotwiseError): void {
    const node = request.node ?? this.topology.owners[request.slot];
    (node?.counters ?? this.topology.unattributed).errors++;
    this.settle(request);
    request.receiver.reject(error, request.index);
  }

  private settle(request: Request): void {
    request.settled = true;
    request.frame = NO_FRAME;
    request.envelope?.onSettled?.();
    request.session?.onSettled(request);
    if (this.gate.closed) this.gate.remove(request);
    this.admission.release(request);
    if (request.window !== undefined) this.slide(request.window);
    this.dispatcher.remove(request);
    if (this.locks.active) this.locks.leave(request);
    if (this.shutdown.begun) this.shutdown.check();
  }
}
