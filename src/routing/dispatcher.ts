import type { SlotwiseError } from '../base/errors';
import { now } from '../base/timers';
import { allowingFor } from '../connection/congestion';
import type { Connection } from '../connection/connection';
import { isRejection } from '../connection/handshake';
import type { Node } from '../nodes/node';
import type { Priority } from '../nodes/pool';
import { SLOT_COUNT } from '../protocol/slot';
import type { Topology } from '../topology/topology';
import type { Backlog } from './backlog';
import { HeldRequests } from './held-requests';
import { ParkedQueues } from './parked-queues';
import { chooseReplica, needsExists, ReadWithExists } from './replica-reads';
import { NO_SLOT, type Request, RetryState } from './request';
import { TO_PRIMARY, TO_REPLICA } from './route';
import { SlotQueue } from './slot-queue';

/** A request that has been held up is not sent closer than this, and a round trip, to its deadline. */
const LAST_RETRY_MS = 150;
/** With this share of its time left it is sent in any case, since a slow command passes for a long round trip. */
const LATEST_RETRY_SHARE = 3 / 4;

export interface DispatcherListener {
  onTurnedAway(request: Request, error: SlotwiseError): void;
  /** Requests have come back, or have no node to go to. */
  onHeldUp(): void;
}

/**
 * Picks each request's node, and keeps order. The rule: a slot's requests in flight are all on one
 * connection. Whatever would break it, or finds no connection, waits in the slot's queue.
 */
export class Dispatcher {
  readonly parked = new ParkedQueues((queue) => this.advance(queue));
  private readonly queues = new Map<number, SlotQueue>();
  private readonly inFlight = new Uint32Array(SLOT_COUNT);
  /** The ordered requests in flight that an `ASK` has taken to a migration's target. */
  private readonly onTargets = new Set<Request>();
  private turns = 0;

  constructor(
    private readonly topology: Topology,
    private readonly backlog: Backlog,
    private readonly listener: DispatcherListener,
  ) {}

  /** `isNew` says that it comes straight from its caller, and not in the wake of another's end. */
  dispatch(request: Request, isNew = false): void {
    const { slot, route } = request;
    request.turn = this.turns++;
    request.ordered = route.keepsOrder && slot !== NO_SLOT;
    if (!isNew && !request.spec.retryable && this.isAboutToExpire(request)) {
      request.onShed();
      return;
    }
    const isQueued = request.ordered && this.queues.size > 0 && this.queues.has(slot);
    const owner =
      route === TO_PRIMARY && request.ordered && !isQueued ? this.topology.owners[slot] : undefined;
    if (owner?.open === undefined) this.dispatchByRoute(request, isNew, isQueued);
    else if (this.send(request, owner, isNew)) this.hold(slot);
  }

  /** The request has settled, and leaves its flight or its queue. */
  remove(request: Request): void {
    const { queue, slot } = request;
    if (request.node !== undefined) {
      if (request.retry?.holds) this.queues.get(slot)?.held?.onServed();
      this.land(request);
      if (request.ordered && this.queues.size > 0 && queue === undefined) this.advanceIfClear(slot);
    }
    if (queue === undefined) return;
    queue.forget(request);
    if (queue.size === 0 || queue.held?.isDue) this.advance(queue);
  }

  /** Takes back a request that did not run, to send it, or its `parts`, again in its place. */
  takeBack(request: Request, failedAttempts: number, parts = [request]): void {
    const held = request.queue?.held;
    this.listener.onHeldUp();
    const queue = this.queueFor(request);
    this.land(request);
    if (held) {
      for (const part of parts) if (part !== request) held.add(queue.own(part));
      return;
    }
    for (const part of parts) queue.takeBack(part);
    queue.sendHeadOnly ||= parts.length === 1 && !request.asking;
    queue.failedAttempts = Math.max(queue.failedAttempts, failedAttempts);
    this.advance(queue);
  }

  /** Takes back a request that must wait for a migration or for its target. Only later ones on its keys wait with it. */
  holdBack(request: Request): void {
    const wasHeld = request.queue !== undefined;
    this.listener.onHeldUp();
    const queue = this.queueFor(request);
    this.land(request);
    if (wasHeld) return;
    this.heldIn(queue).expect(request);
    queue.takeBack(request);
    this.advance(queue);
  }

  /** Whether a request in flight has older ones that wait to be sent again. */
  hasOlderRetries(request: Request): boolean {
    return request.ordered && this.queues.get(request.slot)?.hasReturns === true;
  }

  /** Whether a request in flight has no other in its slot to keep its order with. */
  isAloneInSlot({ ordered, slot }: Request): boolean {
    return !ordered || this.inFlight[slot] === 1;
  }

  /** Frees a request in flight from its slot's order, so that it can wait without holding up the rest. */
  leaveOrder(request: Request): void {
    if (!request.ordered || request.queue !== undefined) return;
    request.ordered = false;
    this.onTargets.delete(request);
    (this.inFlight[request.slot] as number)--;
    this.advanceIfClear(request.slot);
  }

  /** New requests for the slot must wait for those in flight. */
  hold(slot: number): void {
    if (this.inFlight[slot] !== 0 && !this.queues.has(slot)) this.queues.set(slot, new SlotQueue(slot));
  }

  holdAll(): void {
    for (let slot = 0; slot < SLOT_COUNT; slot++) this.hold(slot);
  }

  onNodeChange(node: Node, error: SlotwiseError | undefined): void {
    if (error && isRejection(error) && !node.isReader) this.turnAway(this.parked.queuesAt(node), error);
    if (node.failure && !error) this.stopWaitingFor(node);
    this.parked.wake(node);
  }

  onPoolChange(node: Node, error: SlotwiseError | undefined): void {
    if (error && isRejection(error)) this.turnAway(this.parked.leaseQueuesAt(node), error);
    // A call that waits for a lease meets no redirect.
    if (this.parked.offerLeases(node)) this.topology.poll();
  }

  turnAway(queues: SlotQueue[], error: SlotwiseError): void {
    for (const queue of queues) {
      for (let head = queue.head(); head; head = queue.head()) this.listener.onTurnedAway(head, error);
    }
  }

  /** For a request that cannot go straight to its slot's primary. */
  private dispatchByRoute(request: Request, isNew: boolean, isQueued: boolean): void {
    const { route } = request;
    const replica = route === TO_REPLICA ? this.destination(request) : undefined;
    if (replica?.open !== undefined) this.send(request, replica, isNew);
    else if (route.kind === 'lease')
      route.lease.send(request, (connection) => this.prepare(request, route.lease.node, connection));
    else {
      const queue = this.queueFor(request);
      queue.join(request);
      if (!isQueued || queue.idle) this.advance(queue);
    }
  }

  private queueFor({ ordered, slot }: Request): SlotQueue {
    if (!ordered) return new SlotQueue(undefined);
    const queue = this.queues.get(slot) ?? new SlotQueue(slot);
    this.queues.set(slot, queue);
    return queue;
  }

  private heldIn(queue: SlotQueue): HeldRequests {
    queue.held ??= new HeldRequests(() => queue.idle && this.advance(queue));
    return queue.held;
  }

  /** Returns whether the request goes alone: later ones for its slot must wait for its reply. */
  private send(request: Request, node: Node, eager = false): boolean {
    const connection = node.open as Connection;
    const { route, retry } = request;
    node.counters.commands++;
    if (request.ordered) (this.inFlight[request.slot] as number)++;
    if (retry?.askAt && request.ordered) this.onTargets.add(request);
    const goesAlone = this.prepare(request, node, connection);
    if (route === TO_PRIMARY && retry === undefined) request.sendOn(connection, eager);
    else if (route.kind === 'blocking') route.start(node, this.backlog);
    else if (request.session) request.session.send(request, node);
    else if (needsExists(request, node)) connection.send(new ReadWithExists(request), eager);
    else request.sendOn(connection, eager);
    return goesAlone;
  }

  private prepare(request: Request, node: Node, connection: Connection): boolean {
    request.node = node;
    return request.hooks?.beforeSend?.(request, node, connection) === true;
  }

  /** The request is no longer in flight. One that is held has already been counted out. */
  private land(request: Request): void {
    const { route } = request;
    request.node = undefined;
    if (this.onTargets.size > 0) this.onTargets.delete(request);
    if (route.kind === 'blocking') route.end();
    else if (request.ordered && request.queue === undefined) (this.inFlight[request.slot] as number)--;
  }

  /** A target has fallen silent. What it has been sent now holds up only its own keys, and the source serves the rest. */
  private stopWaitingFor(target: Node): void {
    for (const request of this.onTargets) if (request.node === target) this.setAside(request);
  }

  /** Takes a request in flight out of its slot's count, so that only later ones on its keys wait for it. */
  private setAside(request: Request): void {
    const queue = this.queueFor(request);
    this.onTargets.delete(request);
    this.heldIn(queue).add(queue.own(request));
    (this.inFlight[request.slot] as number)--;
    this.advanceIfClear(request.slot);
  }

  private advanceIfClear(slot: number): void {
    const queue = this.inFlight[slot] === 0 ? this.queues.get(slot) : undefined;
    if (queue !== undefined) this.advance(queue);
  }

  /** Sends the next round of a queue, or leaves it to wait for whatever it needs first. */
  private advance(queue: SlotQueue): void {
    this.parked.leave(queue);
    queue.idle = false;
    if (queue.slot !== undefined && this.inFlight[queue.slot] !== 0) return;
    queue.restoreHeld();
    const head = this.nextToSend(queue);
    if (head === undefined) {
      queue.idle = queue.size > 0;
      if (!queue.idle) this.close(queue);
      return;
    }
    if (queue.failedAttempts > 0) {
      this.parked.backOff(queue);
      return;
    }
    const node = this.destination(head);
    const priority = node && leaseNeededBy(head, node);
    if (node?.open === undefined) this.waitFor(node, queue, head);
    else if (priority === undefined || node.pool.hasRoom(priority)) this.sendRound(queue, head, node);
    else {
      this.parked.parkForLease(queue, node, priority);
      head.session?.onPoolFull?.();
    }
  }

  private nextToSend(queue: SlotQueue): Request | undefined {
    for (let head = queue.head(); head; head = queue.head()) {
      const target = head.ordered && head.asking ? this.destination(head) : undefined;
      if (queue.backedOff && this.isAboutToExpire(head)) {
        head.retry ??= new RetryState();
        head.retry.lastError ??= queue.lastError;
        queue.shift();
      } else if (target?.failure && !target.open) {
        this.giveUpOnTarget(target, head);
        this.heldIn(queue).expect(head);
      } else return head;
    }
    return undefined;
  }

  destination({ retry, route, slot, settings }: Request): Node | undefined {
    const address = retry?.askAt ?? route.address;
    if (address) return this.topology.nodeAt(address);
    if (slot === NO_SLOT) return this.topology.anyPrimary();
    const owner = this.topology.owners[slot];
    const shard = route === TO_REPLICA && owner ? this.topology.shards.get(owner) : undefined;
    return (shard && chooseReplica(shard, settings.readFrom)) ?? owner;
  }

  /**
   * A round is the head alone after a refusal; else the run of requests that an `ASK` sent to the same
   * node; else everything, to the owner, which says `ASK` again, in order, for those that need it.
   * A session's requests take another connection, so they make a round of their own.
   */
  private sendRound(queue: SlotQueue, head: Request, node: Node): void {
    const { asking, session } = head;
    let isCut = false;
    for (let request: Request | undefined = head; request && !isCut; request = this.nextToSend(queue)) {
      if (request.session !== session) break;
      if (asking && !(request.asking && this.destination(request) === node)) break;
      if (!asking && request.retry) request.retry.askAt = undefined;
      queue.shift();
      isCut = this.send(request, node) || queue.sendHeadOnly;
    }
    queue.sendHeadOnly = false;
    queue.backedOff = false;
    queue.metOutage = false;
    if (!isCut && !asking && !session && queue.size === 0) this.close(queue);
    // One that has ended a connection by itself is likely to again.
    if (head.ordered && head.node && head.retry?.isolation && head.retry.lossesAlone > 0) this.setAside(head);
  }

  /** On the wire at its deadline, a request would turn a proven `'not-applied'` into `'unknown'`. So it waits for that. */
  private isAboutToExpire({ timerList, expiresAt, settings: { timeoutMs }, slot }: Request): boolean {
    const roundTripMs = this.topology.owners[slot]?.roundTripMs;
    const neededMs = allowingFor(1, roundTripMs, Math.min(LAST_RETRY_MS, timeoutMs / 4));
    return timerList !== undefined && expiresAt - now() <= Math.min(neededMs, timeoutMs * LATEST_RETRY_SHARE);
  }

  private close(queue: SlotQueue): void {
    queue.held?.stop();
    if (queue.slot !== undefined) this.queues.delete(queue.slot);
  }

  private waitFor(node: Node | undefined, queue: SlotQueue, head: Request): void {
    if (node?.failure && head.asking) {
      queue.failedAttempts = (head.retry as RetryState).attempts;
      this.giveUpOnTarget(node, head);
      this.parked.backOff(queue);
      return;
    }
    if (node ? node.failure : this.topology.loaded) {
      queue.sendHeadOnly = true;
      this.topology.refresh();
    }
    node?.connect();
    this.listener.onHeldUp();
    this.parked.park(queue, node, node !== undefined && head.slot === NO_SLOT && !head.route.address);
  }

  /** Only the slot's owner knows whether it is still on its way to that node, so the next attempt goes there. */
  private giveUpOnTarget(target: Node, request: Request): void {
    const retry = request.retry as RetryState;
    retry.askAt = undefined;
    retry.lastError = target.failure;
    retry.failedTarget = target;
    target.connect();
    this.topology.refresh();
  }
}

/** A request that keeps its slot's order would hold up the whole slot, so it is lent a connection beyond the limit. */
function leaseNeededBy({ route, session, ordered }: Request, node: Node): Priority | undefined {
  if (route.kind === 'blocking') return 'blocking';
  return session && !ordered && !session.hasLease(node) ? session.priority : undefined;
}
