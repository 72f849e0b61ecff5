import type { SlotwiseError } from '../base/errors';
import { now } from '../base/timers';
import type { Connection } from '../connection/connection';
import { isRejection } from '../connection/handshake';
import type { Node } from '../nodes/node';
import { SLOT_COUNT } from '../protocol/slot';
import type { Topology } from '../topology/topology';
import type { Admission } from './admission';
import { HeldRequests } from './held-requests';
import { Line } from './line';
import { chooseReplica, needsWitness, Witnessed } from './replica-reads';
import { Detour, NO_SLOT, type Request } from './request';
import { WaitingRoom } from './waiting-room';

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
 * connection. Whatever would break it, or finds no connection, waits in the slot's line.
 */
export class Dispatcher {
  readonly waiting = new WaitingRoom((line) => this.advance(line));
  private readonly lines = new Map<number, Line>();
  private readonly inFlight = new Uint32Array(SLOT_COUNT);
  private turns = 0;

  constructor(
    private readonly topology: Topology,
    private readonly admission: Admission,
    private readonly outcomes: DispatchOutcomes,
  ) {}

  /** `isNew` says that it comes straight from its caller, and not in the wake of another's end. */
  dispatch(request: Request, isNew = false): void {
    const { slot } = request;
    let line: Line | undefined;
    request.turn = this.turns++;
    if (request.ordered) {
      line = this.lines.size === 0 ? undefined : this.lines.get(slot);
      const owner = this.topology.owners[slot];
      if (line === undefined && owner?.open !== undefined && request.session === undefined) {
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
    if (line !== undefined) {
      line.join(request);
      if (line.idle) this.advance(line);
      return;
    }
    line = this.lineFor(request);
    line.join(request);
    this.advance(line);
  }

  /** The request is no longer in flight, or in a line. */
  remove(request: Request): void {
    const { line, slot } = request;
    if (line !== undefined) {
      line.forget(request);
      if (line.size === 0) this.advance(line);
      return;
    }
    if (request.node === undefined) return;
    request.node = undefined;
    if (request.detour?.holds) this.lines.get(slot)?.held?.onServed();
    if (!request.ordered) request.blocked?.end();
    else if (--(this.inFlight[slot] as number) === 0 && this.lines.size > 0) this.advanceSlot(slot);
  }

  /** Takes back a request that did not run, to send it, or its `parts`, again in its place. */
  takeBack(request: Request, setbacks: number, parts = [request]): void {
    const line = this.lineFor(request);
    for (const part of parts) line.takeBack(part);
    line.wary ||= parts.length === 1 && !request.asking;
    line.setbacks = Math.max(line.setbacks, setbacks);
    request.node = undefined;
    request.blocked?.end();
    if (request.ordered) (this.inFlight[request.slot] as number)--;
    this.advance(line);
  }

  /** Takes back a request that must wait for a migration. Only later requests on its keys wait with it. */
  holdBack(request: Request): void {
    const line = this.lineFor(request);
    line.held ??= new HeldRequests(() => line.idle && this.advance(line));
    line.held.expect(request);
    line.takeBack(request);
    request.node = undefined;
    (this.inFlight[request.slot] as number)--;
    this.advance(line);
  }

  /** Whether a request in flight has older ones that wait to be sent again. */
  hasElders(request: Request): boolean {
    return request.ordered && this.lines.get(request.slot)?.hasReturns === true;
  }

  /** Frees a request in flight from its slot's order, so that it can wait without holding up the rest. */
  stepAside(request: Request): void {
    if (!request.ordered) return;
    request.ordered = false;
    if (--(this.inFlight[request.slot] as number) === 0) this.advanceSlot(request.slot);
  }

  /** New requests for the slot must wait for those in flight. */
  hold(slot: number): void {
    if (this.inFlight[slot] !== 0 && !this.lines.has(slot)) this.lines.set(slot, new Line(slot));
  }

  holdAll(): void {
    for (let slot = 0; slot < SLOT_COUNT; slot++) this.hold(slot);
  }

  advanceSlot(slot: number): void {
    const line = this.lines.get(slot);
    if (line !== undefined) this.advance(line);
  }

  onNodeChange(node: Node, error: SlotwiseError | undefined): void {
    if (error && isRejection(error) && !node.isReader) this.turnAway(node, error);
    this.waiting.wake(node);
  }

  /** Fails what waits for this node or, with none, for the map. */
  turnAway(node: Node | undefined, error: SlotwiseError): void {
    for (const line of this.waiting.linesAt(node)) {
      for (let head = line.head(); head; head = line.head()) this.outcomes.onTurnedAway(head, error);
    }
  }

  private lineFor({ ordered, slot }: Request): Line {
    if (!ordered) return new Line(undefined);
    const line = this.lines.get(slot) ?? new Line(slot);
    this.lines.set(slot, line);
    return line;
  }

  /** Returns whether the request goes alone: later ones for its slot must wait for its reply. */
  private send(request: Request, node: Node, eager = false): boolean {
    const connection = node.open as Connection;
    request.node = node;
    node.counters.commands++;
    if (request.blocked !== undefined) {
      request.blocked.start(node, this.admission);
      return false;
    }
    if (request.ordered) (this.inFlight[request.slot] as number)++;
    const goesAlone = request.envelope?.prepare?.(request, node, connection) === true;
    if (request.mayUseReplica && node.isReader && !node.profile.knowsMigrations && needsWitness(request))
      connection.send(new Witnessed(request), eager);
    else if (request.session === undefined) connection.send(request, eager);
    else request.session.send(request, node);
    return goesAlone;
  }

  /** Sends the next round of a line, or leaves it to wait for whatever it needs first. */
  private advance(line: Line): void {
    this.waiting.leave(line);
    line.idle = false;
    if (line.slot !== undefined && this.inFlight[line.slot] !== 0) return;
    const released = line.held?.release();
    if (released) {
      line.restore(released);
      line.backedOff = true;
    }
    const head = line.backedOff ? this.headWithTimeLeft(line) : line.head();
    if (head === undefined) {
      line.idle = line.size > 0;
      if (!line.idle) this.close(line);
    } else if (line.setbacks > 0) {
      this.waiting.backOff(line);
    } else if (head.replies === 0 && this.topology.loaded) {
      this.outcomes.onMapReady(head);
    } else {
      const node = this.destination(head);
      if (node?.open) this.sendRound(line, head, node);
      else this.waitFor(node, line, head);
    }
  }

  /**
   * A retry that is on the wire at the deadline would turn a proven `'not-applied'` into `'unknown'`. So
   * requests that are about to expire leave the line, and wait for that.
   */
  private headWithTimeLeft(line: Line): Request | undefined {
    const time = now();
    for (let head = line.head(); head; head = line.head()) {
      const marginMs = Math.min(LAST_RETRY_MS, head.settings.timeoutMs / 4);
      if (head.queue === undefined || head.deadline - time > marginMs) return head;
      head.detour ??= new Detour();
      head.detour.setback ??= line.setback;
      line.shift();
    }
    return undefined;
  }

  private destination({ detour, pinned, slot, mayUseReplica, settings }: Request): Node | undefined {
    const address = detour?.askAt ?? pinned;
    if (address) return this.topology.nodeAt(address);
    if (slot === NO_SLOT) return this.topology.anyPrimary();
    const owner = this.topology.owners[slot];
    const shard = mayUseReplica && owner ? this.topology.shards.get(owner) : undefined;
    return (shard && chooseReplica(shard, settings.readFrom)) ?? owner;
  }

  /**
   * A round is the head alone if the line is wary; else the run of requests that an `ASK` sent to the same
   * node; else everything, to the owner, which says `ASK` again, in order, for those that need it.
   * A session's requests take another connection, so they make a round of their own.
   */
  private sendRound(line: Line, head: Request, node: Node): void {
    const { asking, session } = head;
    let isCut = false;
    for (let request: Request | undefined = head; request && !isCut; request = line.head()) {
      if (request.session !== session) break;
      if (asking && !(request.asking && this.destination(request) === node)) break;
      if (!asking && request.detour) request.detour.askAt = undefined;
      line.shift();
      isCut = this.send(request, node) || line.wary;
    }
    line.wary = false;
    line.backedOff = false;
    if (!isCut && !asking && !session && line.size === 0) this.close(line);
  }

  private close(line: Line): void {
    line.held?.stop();
    if (line.slot !== undefined) this.lines.delete(line.slot);
  }

  private waitFor(node: Node | undefined, line: Line, head: Request): void {
    const isTrouble = node ? node.failure !== undefined : this.topology.loaded;
    if (isTrouble) {
      line.wary = true;
      this.topology.refresh();
    }
    node?.connect();
    if (isTrouble && head.detour?.askAt) {
      // Only the owner knows whether the slot is still on its way to that node.
      head.detour.askAt = undefined;
      line.setbacks = head.detour.attempts;
      this.waiting.backOff(line);
    } else {
      this.waiting.park(line, node, node !== undefined && head.slot === NO_SLOT && !head.pinned);
    }
  }
}
