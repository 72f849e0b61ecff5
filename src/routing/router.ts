import type { Deadline } from '../base/deadlines';
import { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import type { CallSettings } from '../base/options';
import { now } from '../base/timers';
import type { ConnectionSettings } from '../connection/socket';
import { type Node, NodeBacklog } from '../nodes/node';
import type { PoolSettings } from '../nodes/pool';
import { Reauth } from '../nodes/reauth';
import { Topology, type TopologySettings } from '../topology/topology';
import { Backlog, type Limits, type Waiter } from './backlog';
import { BatchWindow } from './batch-window';
import { Completion } from './completion';
import { Dispatcher } from './dispatcher';
import * as errors from './errors';
import { FailFast } from './fail-fast';
import { KeyLocks } from './key-locks';
import { NO_SLOT, type Receiver, type Request } from './request';
import { Retries } from './retry';
import type { Placeholder } from './route';
import { Shutdown } from './shutdown';
import { Wait, type WaitTerms } from './wait';

export interface RouterSettings extends TopologySettings {
  connection: ConnectionSettings;
  credentialsRefreshMs: number;
  pool: PoolSettings;
  limits: Limits;
  lazyConnect: boolean;
}

/** The way in: admits each request, and hands it through the key locks to the dispatcher. */
export class Router {
  readonly topology: Topology;
  readonly shutdown: Shutdown;
  readonly failFast: FailFast;
  /** For requests whose node is not known. */
  readonly unrouted = new NodeBacklog();
  private readonly backlog: Backlog;
  private readonly locks: KeyLocks;
  private readonly dispatcher: Dispatcher;
  private readonly completion: Completion;
  private readonly mapWaits = new Set<Wait>();
  /** Set until the client has begun to connect. */
  private unstarted: RouterSettings | undefined;

  constructor(settings: RouterSettings, events: Events) {
    const { connection, pool, limits } = settings;
    this.locks = new KeyLocks((request, isNew) => this.onUnlocked(request, isNew), settings.standalone);
    this.backlog = new Backlog(limits);
    this.shutdown = new Shutdown(this.backlog);
    this.topology = new Topology(
      settings,
      {
        connection,
        pool,
        events,
        onNodeChange: (node, error) => this.onNodeChange(node, error),
        onNodeLost: (node) => this.topology.onNodeLost(node),
        onPoolChange: (node, error) => this.dispatcher.onPoolChange(node, error),
      },
      {
        onSlotMoving: (slot) => this.dispatcher.hold(slot),
        onHopeless: (node, error) => this.onHopeless(node, error),
        isWaitingFor: (node) => this.dispatcher.parked.isWaitingFor(node) || this.failFast.misses(node),
      },
    );
    const { topology, backlog, shutdown } = this;
    this.failFast = new FailFast(topology, backlog.impatient, (request) =>
      this.dispatcher.destination(request),
    );
    this.dispatcher = new Dispatcher(topology, backlog, {
      onTurnedAway: (request, error) =>
        this.completion.fail(request, errors.connectionFailed(request, error)),
      onHeldUp: () => {
        this.start();
        this.failFast.review();
      },
    });
    const retries = new Retries(topology, this.dispatcher, backlog, events);
    this.completion = new Completion(topology, backlog, this.locks, this.dispatcher, retries, shutdown);
    topology.onChange(() => this.onMapChange());
    shutdown.atEnd(() => topology.close());
    this.unstarted = settings;
    if (!settings.lazyConnect) this.start();
  }

  submit(request: Request): void {
    const node = this.ownerOf(request);
    const error = this.whyNotAdmitted(request, node);
    if (error !== undefined) {
      this.turnAway(request, error);
      return;
    }
    this.backlog.admit(request, node?.backlog ?? this.unrouted, now());
    this.enter(request);
  }

  /** Submits the pieces of one batch, which share their settings. A node takes all of its pieces, or none. */
  submitAll(requests: readonly Request[]): void {
    const [first] = requests;
    if (first === undefined) return;
    if (!this.backlog.takesWhole(requests) || this.whyNotAdmitted(first, this.ownerOf(first))) {
      this.submitInWindows(requests);
      return;
    }
    const start = now();
    for (const request of requests) {
      this.backlog.admit(request, this.ownerOf(request)?.backlog ?? this.unrouted, start);
      this.enter(request);
    }
  }

  /** Gives a request its place on its keys now. It must be submitted later, or else withdrawn. */
  reserve(request: Request): void {
    this.completion.observe(request);
    this.locks.enter(request, true);
  }

  withdraw(request: Request): void {
    this.locks.leave(request);
  }

  /** Starts a wait that the deadline, the signal and `close` reach as they do a request. It may be refused at once. */
  wait(terms: WaitTerms, settings: CallSettings, receiver: Receiver, index = 0): Wait {
    const { slot = NO_SLOT, endsAtClose = false, isUnavailable = () => false } = terms;
    this.start();
    const node = this.topology.owners[slot];
    const { holdup = () => errors.slotHoldup(slot, this.topology.owners[slot], this.topology) } = terms;
    const wait = new Wait(
      { command: terms.command, slot, endsAtClose, holdup, isUnavailable },
      settings,
      receiver,
      index,
      this.onWaitOver,
    );
    const error = this.whyNotAdmitted(wait, node);
    if (error) wait.reject(error);
    else this.backlog.admit(wait, node?.backlog ?? this.unrouted, now());
    if (terms.isUnavailable) this.failFast.review();
    return wait;
  }

  waitForMap(command: string, settings: CallSettings, receiver: Receiver): void {
    const isUnavailable = (): boolean => this.topology.hasNoSource;
    const wait = this.wait({ command, endsAtClose: true, isUnavailable }, settings, receiver);
    if (this.topology.loaded) wait.resolve();
    else if (!wait.settled) this.mapWaits.add(wait);
  }

  /** A call has no more use for whatever it still waits for under this deadline. */
  cancel(deadline: Deadline): void {
    this.backlog.cancel(deadline);
  }

  isAloneInSlot(request: Request): boolean {
    return this.dispatcher.isAloneInSlot(request);
  }

  /** New requests for the slot must wait for those in flight. */
  holdSlot(slot: number): void {
    this.dispatcher.hold(slot);
  }

  /** Has the observer called as each write is issued, and again as it settles. */
  observeWrites(observer: (request: Request) => void): void {
    this.completion.writeObserver = observer;
  }

  /** With no map yet, whatever a caller does comes to a wait or to a request that is held up. */
  private start(): void {
    const settings = this.unstarted;
    if (settings === undefined || this.shutdown.finished) return;
    this.unstarted = undefined;
    this.topology.refresh();
    this.renewLogins(settings);
  }

  private ownerOf({ slot, route }: Request): Node | undefined {
    if (slot !== NO_SLOT) return this.topology.owners[slot];
    return route.address && !this.shutdown.finished ? this.topology.nodeAt(route.address) : undefined;
  }

  private whyNotAdmitted(waiter: Waiter, node: Node | undefined): SlotwiseError | undefined {
    const { shutdown, backlog } = this;
    if (shutdown.begun && (shutdown.finished || waiter.endsAtClose))
      return errors.clientClosed(waiter.command);
    const { signal, deadline } = waiter.settings;
    const why = signal?.aborted ? 'ABORTED' : deadline?.interruption;
    if (why !== undefined) return errors.interrupted(waiter, why, { reason: 'was not sent' });
    if (!backlog.isFull(node?.backlog ?? this.unrouted)) return undefined;
    return errors.queueFull(waiter.command, node, backlog.limits);
  }

  private turnAway(request: Request, error: SlotwiseError): void {
    this.locks.leave(request);
    request.receiver.reject(error, request.index);
  }

  private submitInWindows(requests: readonly Request[]): void {
    const windows = new Map<Node | undefined, BatchWindow | SlotwiseError>();
    for (const request of requests) {
      const node = this.ownerOf(request);
      let window = windows.get(node);
      if (window === undefined) {
        window =
          this.whyNotAdmitted(request, node) ??
          new BatchWindow(node?.backlog ?? this.unrouted, this.backlog.windowLimits);
        windows.set(node, window);
      }
      if (window instanceof SlotwiseError) {
        this.turnAway(request, window);
        continue;
      }
      // A blocking piece may take any time, so it must neither clog a window nor end one.
      if (request.route.kind === 'blocking') this.backlog.admit(request, window.backlog, now());
      else window.add(request);
      this.enter(request);
    }
    for (const window of windows.values()) if (window instanceof BatchWindow) this.backlog.fill(window);
  }

  private enter(request: Request): void {
    const { locks } = this;
    const { route } = request;
    request.completion = this.completion;
    this.completion.observe(request);
    // A lone server that has been demoted refuses writes, but takes messages and passes them to nobody.
    if (this.topology.standalone && request.spec.word.endsWith('PUBLISH')) this.topology.poll();
    if (route.kind === 'placeholder') {
      if (request.lockWaiter === undefined) locks.enter(request, true);
      void route.ready().then(() => locks.resume(request));
    } else if (
      route.kind === 'lease' ||
      (request.lock === undefined && !locks.active && !request.lockWaiter)
    ) {
      this.dispatcher.dispatch(request, true);
    } else if (request.lockWaiter === undefined) locks.enter(request);
    else locks.resume(request);
    if (request.node === undefined) this.failFast.review();
  }

  private onUnlocked(request: Request, isNew: boolean): void {
    if (request.route.kind === 'placeholder') this.replace(request, request.route);
    else this.dispatcher.dispatch(request, isNew);
  }

  /** Sends the request that a placeholder stood for, on its terms. */
  private replace(placeholder: Request, route: Placeholder): void {
    const { completion } = this;
    let planned: Request | undefined;
    try {
      planned = route.plan();
    } catch (error) {
      completion.fail(placeholder, error as SlotwiseError);
      return;
    }
    if (planned) {
      planned.completion = completion;
      this.backlog.admitPart(planned, placeholder, this.ownerOf(planned)?.backlog ?? this.unrouted);
      this.locks.handOver(placeholder, planned);
      completion.observe(planned);
      this.dispatcher.dispatch(planned);
    }
    completion.settle(placeholder);
  }

  private onNodeChange(node: Node, error: SlotwiseError | undefined): void {
    this.dispatcher.onNodeChange(node, error);
    this.failFast.review();
  }

  private onMapChange(): void {
    this.failFast.review();
    for (const wait of this.mapWaits) wait.resolve();
    this.dispatcher.parked.wakeAll();
  }

  private onHopeless(node: Node | undefined, error: SlotwiseError): void {
    if (node === undefined)
      for (const wait of this.mapWaits) wait.reject(errors.connectionFailed(wait, error));
    this.dispatcher.turnAway(this.dispatcher.parked.queuesAt(node), error);
  }

  private readonly onWaitOver = (wait: Wait): void => {
    this.mapWaits.delete(wait);
    this.backlog.release(wait);
    if (this.shutdown.begun) this.shutdown.check();
  };

  private renewLogins({ connection: { credentials }, credentialsRefreshMs }: RouterSettings): void {
    if (credentials === undefined || credentialsRefreshMs === Infinity) return;
    const { nodes, unattributed } = this.topology;
    const reauth = new Reauth(
      credentials,
      credentialsRefreshMs,
      (fresh) => Promise.all([...nodes.values()].map((node) => node.logIn(fresh))),
      () => unattributed.failedRenewals++,
    );
    this.shutdown.atEnd(() => reauth.stop());
  }
}
