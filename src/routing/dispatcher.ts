import type { SlotwiseError } from '../base/errors';
import { now } from '../base/timers';
import type { Connection } from '../connection/connection';
import { isRejection } from '../connection/handshake';
import type { Node } from '../nodes/node';
import { SLOT_COUNT } from '../protocol/slot';
import type { Topology } from '../topology/topology';
import type { Backlog } from './backlog';
import { HeldRequests } from './held-requests';
import { ParkedQueues } from './parked-queues';
import { chooseReplica, needsExists, ReadWithExists } from './replica-reads';
import { NO_SLOT, type Request, RetryState } from './request';
import { SlotQueue } from './slot-queue';

/** No retry is sent closer than this to its deadline. */
const LAST_RETRY_MS = 150;

/** How the dispatcher ends a request itself. */
export interface DispatchOutcomes {
  /** A request for no replies was only waiting for the map. */
  onMapReady(request: Request): void;
  onTurnedAway(request: Request, error: SlotwiseError): void;
}

/**
 * Picks each request's node, and keeps order. The rule: a slot's requests in flight are all on one
 * connection. Whatever would break it, or finds no connection, waits in the slot's queue.
 */
export class Dispatcher {
  readonly parked = new ParkedQueues((queue) => this.advance(queue));
  private readonly queues = new Map<number, SlotQueue>();
  private readonly inFlight = new Uint32Array(SLOT_COUNT);
  private turns = 0;

  constructor(
    private readonly topology: Topology,
    private readonly backlog: Backlog,
    private readonly outcomes: DispatchOutcomes,
  ) {}

  /** `isNew` says that it comes straight from its caller, and not in the wake of another's end. */
  dispatch(request: Request, isNew = false): void {
    const { slot } = request;
    let queue: SlotQueue | undefined;
    request.turn = this.turns++;
    if (request.ordered) {
      queue = this.queues.size === 0 ? undefined : this.queues.get(slot);
      const owner = this.topology.owners[slot];
      if (queue === undefined && owner?.open !== undefined && request.session === undefined) {
        if (this.send(request, owner, isNew)) this.hold(slot);
        return;
      }
    } else if (request.mayUseReplica) {
      const node = this.destination(request);
      if (node?.open !== undefined) {
        this.send(request, node, isNew);
        return;
      }
    }
    if (queue !== undefined) {
      queue.join(request);
      if (queue.idle) this.advance(queue);
      return;
    }
    queue = this.queueFor(request);
    queue.join(request);
    this.advance(queue);
  }

  /** The request is no longer in flight, or in a queue. */
  remove(request: Request): void {
    const { queue, slot } = request;
    if (queue !== undefined) {
      queue.forget(request);
      if (queue.size === 0) this.advance(queue);
      return;
    }
    if (request.node === undefined) return;
    request.node = undefined;
    if (request.retry?.holds) this.queues.get(slot)?.held?.onServed();
    if (!request.ordered) request.blocked?.end();
    else if (--(this.inFlight[slot] as number) === 0 && this.queues.size > 0) this.advanceSlot(slot);
  }

  /** Takes back a request that did not run, to send it, or its `parts`, again in its place. */
  takeBack(request: Request, failedAttempts: number, parts = [request]): void {
    const queue = this.queueFor(request);
    for (const part of parts) queue.takeBack(part);
    queue.sendHeadOnly ||= parts.length === 1 && !request.asking;
    queue.failedAttempts = Math.max(queue.failedAttempts, failedAttempts);
    request.node = undefined;
    request.blocked?.end();
    if (request.ordered) (this.inFlight[request.slot] as number)--;
    this.advance(queue);
  }

  /** Takes back a request that must wait for a migration. Only later requests on its keys wait with it. */
  holdBack(request: Request): void {
    const queue = this.queueFor(request);
    queue.held ??= new HeldRequests(() => queue.idle && this.advance(queue));
    queue.held.expect(request);
    queue.takeBack(request);
    request.node = undefined;
    (this.inFlight[request.slot] as number)--;
    this.advance(queue);
  }

  /** Whether a request in flight has older ones that wait to be sent again. */
  hasOlderRetries(request: Request): boolean {
    return request.ordered && this.queues.get(request.slot)?.hasReturns === true;
  }

  /** Frees a request in flight from its slot's order, so that it can wait without holding up the rest. */
  leaveOrder(request: Request): void {
    if (!request.ordered) return;
    request.ordered = false;
    if (--(this.inFlight[request.slot] as number) === 0) this.advanceSlot(request.slot);
  }

  /** New requests for the slot must wait for those in flight. */
  hold(slot: number): void {
    if (this.inFlight[slot] !== 0 && !this.queues.has(slot)) this.queues.set(slot, new SlotQueue(slot));
  }

  holdAll(): void {
    for (let slot = 0; slot < SLOT_COUNT; slot++) this.hold(slot);
  }

  advanceSlot(slot: number): void {
    const queue = this.queues.get(slot);
    if (queue !== undefined) this.advance(queue);
  }

  onNodeChange(node: Node, error: SlotwiseError | undefined): void {
    if (error && isRejection(error) && !node.isReader) this.turnAway(node, error);
    this.parked.wake(node);
  }

  /** Fails what waits for this node or, with none, for the map. */
  turnAway(node: Node | undefined, error: SlotwiseError): void {
    for (const queue of this.parked.queuesAt(node)) {
      for (let head = queue.head(); head; head = queue.head()) this.outcomes.onTurnedAway(head, error);
    }
  }

  private queueFor({ ordered, slot }: Request): SlotQueue {
    if (!ordered) return new SlotQueue(undefined);
    const queue = this.queues.get(slot) ?? new SlotQueue(slot);
    this.queues.set(slot, queue);
    return queue;
  }

  /** Returns whether the request goes alone: later ones for its slot must wait for its reply. */
  private send(request: Request, node: Node, eager = false): boolean {
    const connection = node.open as Connection;
    request.node = node;
    node.counters.commands++;
    if (request.blocked !== undefined) {
      request.blocked.start(node, this.backlog);
      return false;
    }
    if (request.ordered) (this.inFlight[request.slot] as number)++;
    const goesAlone = request.hooks?.beforeSend?.(request, node, connection) === true;
    if (request.mayUseReplica && node.isReader && !node.profile.missesAreReliable && needsExists(request))
      connection.send(new ReadWithExists(request), eager);
    else if (request.session === undefined) connection.send(request, eager);
    else request.session.send(request, node);
    return goesAlone;
  }

  /** Sends the next round of a queue, or leaves it to wait for whatever it needs first. */
  private advance(queue: SlotQueue): void {
    this.parked.leave(queue);
    queue.idle = false;
    if (queue.slot !== undefined && this.inFlight[queue.slot] !== 0) return;
    const released = queue.held?.release();
    if (released) {
      queue.restore(released);
      queue.backedOff = true;
    }
    const head = queue.backedOff ? this.headWithTimeLeft(queue) : queue.head();
    if (head === undefined) {
      queue.idle = queue.size > 0;
      if (!queue.idle) this.close(queue);
    } else if (queue.failedAttempts > 0) {
      this.parked.backOff(queue);
    } else if (head.replies === 0 && this.topology.loaded) {
      this.outcomes.onMapReady(head);
    } else {
      const node = this.destination(head);
      if (node?.open) this.sendRound(queue, head, node);
      else this.waitFor(node, queue, head);
    }
  }

  /**
   * A retry that is on the wire at the deadline would turn a proven `'not-applied'` into `'unknown'`. So
   * requests that are about to expire leave the queue, and wait for that.
   */
  private headWithTimeLeft(queue: SlotQueue): Request | undefined {
    const time = now();
    for (let head = queue.head(); head; head = queue.head()) {
      const marginMs = Math.min(LAST_RETRY_MS, head.settings.timeoutMs / 4);
      if (head.timerList === undefined || head.deadline - time > marginMs) return head;
      head.retry ??= new RetryState();
      head.retry.lastError ??= queue.lastError;
      queue.shift();
    }
    return undefined;
  }

  private destination({ retry, pinned, slot, mayUseReplica, settings }: Request): Node | undefined {
    const address = retry?.askAt ?? pinned;
    if (address) return this.topology.nodeAt(address);
    if (slot === NO_SLOT) return this.topology.anyPrimary();
    const owner = this.topology.owners[slot];
    const shard = mayUseReplica && owner ? this.topology.shards.get(owner) : undefined;
    return (shard && chooseReplica(shard, settings.readFrom)) ?? owner;
  }

  /**
   * A round is the head alone if the queue is wary; else the run of requests that an `ASK` sent to the same
   * node; else everything, to the owner, which says `ASK` again, in order, for those that need it.
   * A session's requests take another connection, so they make a round of their own.
   */
  private sendRound(queue: SlotQueue, head: Request, node: Node): void {
    const { asking, session } = head;
    let isCut = false;
    for (let request: Request | undefined = head; request && !isCut; request = queue.head()) {
      if (request.session !== session) break;
      if (asking && !(request.asking && this.destination(request) === node)) break;
      if (!asking && request.retry) request.retry.askAt = undefined;
      queue.shift();
      isCut = this.send(request, node) || queue.sendHeadOnly;
    }
    queue.sendHeadOnly = false;
    queue.backedOff = false;
    if (!isCut && !asking && !session && queue.size === 0) this.close(queue);
  }

  private close(queue: SlotQueue): void {
    queue.held?.stop();
    if (queue.slot !== undefined) this.queues.delete(queue.slot);
  }

  private waitFor(node: Node | undefined, queue: SlotQueue, head: Request): void {
    const isTrouble = node ? node.failure !== undefined : this.topology.loaded;
    if (isTrouble) {
      queue.sendHeadOnly = true;
      this.topology.refresh();
    }
    node?.connect();
    if (isTrouble && head.retry?.askAt) {
      // Only the owner knows whether the slot is still on its way to that node.
      head.retry.askAt = undefined;
      queue.failedAttempts = head.retry.attempts;
      this.parked.backOff(queue);
    } else {
      this.parked.park(queue, node, node !== undefined && head.slot === NO_SLOT && !head.pinned);
    }
  }
}
