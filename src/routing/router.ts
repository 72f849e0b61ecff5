import { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import { now } from '../base/timers';
import type { ConnectionSettings } from '../connection/socket';
import type { Lease } from '../nodes/lease';
import { type Node, NodeBacklog } from '../nodes/node';
import type { PoolSettings } from '../nodes/pool';
import { Reauth } from '../nodes/reauth';
import { Topology, type TopologySettings } from '../topology/topology';
import { Backlog, BatchWindow, type Limits } from './backlog';
import { Completion } from './completion';
import { Dispatcher } from './dispatcher';
import * as failures from './errors';
import { Gate } from './gate';
import { KeyLocks } from './key-locks';
import { NO_SLOT, type Request, RetryState } from './request';
import { Retries } from './retry';
import { Shutdown } from './shutdown';

export interface RouterSettings extends TopologySettings {
  connection: ConnectionSettings;
  credentialsRefreshMs: number;
  pool: PoolSettings;
  limits: Limits;
}

/** The way in: admits each request, and hands it through the gate and the key locks to the dispatcher. */
export class Router {
  readonly topology: Topology;
  readonly shutdown: Shutdown;
  /** For requests whose node is not known. */
  readonly unrouted = new NodeBacklog();
  private readonly backlog: Backlog;
  private readonly gate = new Gate((request) => this.pass(request));
  private readonly locks = new KeyLocks((request, isNew) => this.dispatcher.dispatch(request, isNew));
  private readonly dispatcher: Dispatcher;
  private readonly completion: Completion;

  constructor(settings: RouterSettings, events: Events) {
    const { connection, pool, limits, credentialsRefreshMs } = settings;
    const backlog = new Backlog(limits, (request, why) => completion.interrupt(request, why));
    const topology: Topology = new Topology(
      settings,
      {
        connection,
        pool,
        events,
        onNodeChange: (node, error) => dispatcher.onNodeChange(node, error),
        onNodeLost: (node) => topology.onNodeLost(node),
      },
      {
        onSlotMoving: (slot) => dispatcher.hold(slot),
        onHopeless: (node, error) => dispatcher.turnAway(node, error),
        isWaitingFor: (node) => dispatcher.parked.isWaitingFor(node),
      },
    );
    const dispatcher: Dispatcher = new Dispatcher(topology, backlog, {
      onMapReady: (request) => completion.succeed(request, null),
      onTurnedAway: (request, error) => completion.fail(request, failures.connectionFailed(request, error)),
    });
    const shutdown = new Shutdown(backlog, (request) => completion.interrupt(request, 'CLOSED'));
    const retries = new Retries(topology, dispatcher, backlog, events);
    const completion: Completion = new Completion(
      topology,
      backlog,
      this.gate,
      this.locks,
      dispatcher,
      retries,
      shutdown,
    );
    topology.onChange(() => dispatcher.parked.wakeAll());
    shutdown.atEnd(() => topology.close());
    if (connection.credentials && credentialsRefreshMs < Infinity) {
      const reauth = new Reauth(
        connection.credentials,
        credentialsRefreshMs,
        (credentials) => Promise.all([...topology.nodes.values()].map((node) => node.logIn(credentials))),
        () => topology.unattributed.failedRenewals++,
      );
      shutdown.atEnd(() => reauth.stop());
    }
    this.backlog = backlog;
    this.topology = topology;
    this.dispatcher = dispatcher;
    this.shutdown = shutdown;
    this.completion = completion;
  }

  /** Whether requests wait for a command to be looked up. */
  get isLookingUp(): boolean {
    return this.gate.occupied;
  }

  /** Has the observer called as each write is issued, and again as it settles. */
  observeWrites(observer: (request: Request) => void): void {
    this.completion.writeObserver = observer;
  }

  submit(request: Request): void {
    if (this.track(request)) this.enter(request);
  }

  /** Sends a request on this very connection, once. Whatever comes back is its answer. */
  submitOn(lease: Lease, request: Request): void {
    request.retry ??= new RetryState();
    request.retry.isBound = true;
    request.pinned = lease.node.address;
    request.ordered = false;
    if (!this.track(request)) return;
    request.node = lease.node;
    if (lease.pooled) request.hooks?.beforeSend?.(request, lease.node, lease.pooled.connection);
    lease.send(request);
  }

  /** Starts a request's deadline, without sending it. Returns false if it has been rejected instead. */
  track(request: Request): boolean {
    const node = this.ownerOf(request);
    const refusal = this.refusalOf(request, node);
    if (refusal !== undefined) {
      request.receiver.reject(refusal, request.index);
      return false;
    }
    request.completion = this.completion;
    this.backlog.admit(request, node?.backlog ?? this.unrouted, now());
    return true;
  }

  /** Makes later requests on a request's key wait, itself included, until the promise settles. */
  holdKey(request: Request, until: Promise<unknown>): void {
    const release = this.locks.hold(request);
    until.then(release, release);
  }

  /** Ends a request and tells nobody. */
  untrack(request: Request): void {
    if (!request.settled) this.completion.settle(request);
  }

  /** Submits the pieces of one batch, which share their settings. A node takes all of its pieces, or none. */
  submitAll(requests: readonly Request[]): void {
    const [first] = requests;
    if (first === undefined) return;
    if (!this.backlog.takesWhole(requests) || this.refusalOf(first, this.ownerOf(first))) {
      this.submitInWindows(requests);
      return;
    }
    const start = now();
    for (const request of requests) {
      this.backlog.admit(request, this.ownerOf(request)?.backlog ?? this.unrouted, start);
      this.enter(request);
    }
  }

  private ownerOf({ slot, pinned }: Request): Node | undefined {
    if (slot !== NO_SLOT) return this.topology.owners[slot];
    return pinned && !this.shutdown.finished ? this.topology.nodeAt(pinned) : undefined;
  }

  private refusalOf(request: Request, node: Node | undefined): SlotwiseError | undefined {
    if (request.blocked ? this.shutdown.begun : this.shutdown.finished)
      return failures.clientClosed(request.spec.name);
    if (request.settings.signal?.aborted)
      return failures.interrupted(request, 'ABORTED', { reason: 'was not sent' });
    if (!this.backlog.isFull(node?.backlog ?? this.unrouted)) return undefined;
    return failures.queueFull(request.spec.name, node, this.backlog.limits);
  }

  private submitInWindows(requests: readonly Request[]): void {
    const windows = new Map<Node | undefined, BatchWindow | SlotwiseError>();
    for (const request of requests) {
      const node = this.ownerOf(request);
      let window = windows.get(node);
      if (window === undefined) {
        window =
          this.refusalOf(request, node) ??
          new BatchWindow(node?.backlog ?? this.unrouted, this.backlog.windowLimits);
        windows.set(node, window);
      }
      if (window instanceof SlotwiseError) {
        request.receiver.reject(window, request.index);
        continue;
      }
      // A blocking piece may take any time, so it must neither clog a window nor end one.
      if (request.blocked) this.backlog.admit(request, window.backlog, now());
      else window.add(request);
      this.enter(request);
    }
    for (const window of windows.values()) if (window instanceof BatchWindow) this.completion.slide(window);
  }

  private enter(request: Request): void {
    request.completion = this.completion;
    this.completion.observe(request);
    if (request.provisional !== undefined || (this.gate.closed && request.slot !== NO_SLOT))
      this.gate.add(request);
    else if (request.lock === undefined && !this.locks.active) this.dispatcher.dispatch(request, true);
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
        this.backlog.admitPart(planned, request, request.backlog ?? this.unrouted);
        this.enter(planned);
      }
      this.completion.settle(request);
    } catch (error) {
      this.completion.fail(request, error as SlotwiseError);
    }
  }
}
