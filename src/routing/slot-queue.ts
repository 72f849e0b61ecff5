import Denque from 'denque';
import type { HeldRequests } from './held-requests';
import type { Request } from './request';

/**
 * Requests that wait to be sent, in the order issued. A slot has a queue only while something holds it up;
 * a request that keeps no order has one to itself.
 *
 * The requests of a slot that are in flight are all on one connection, and older than those in its queue.
 * So those that come back do so in order, and belong at the front.
 */
export class SlotQueue {
  /** The last attempt was turned away, so the head goes alone: or the node might refuse it and run the next. */
  sendHeadOnly = false;
  /** Above 0, the queue backs off before it is tried again: by this many failed attempts. */
  failedAttempts = 0;
  /** Whether it has backed off since its last round. */
  backedOff = false;
  /** What last turned one of its requests away. */
  lastError: Error | undefined = undefined;
  /** Whether that was the owner's word that it cannot serve now, and nothing has been sent since. */
  metOutage = false;
  /** How many of its requests have not settled. */
  size = 0;
  /** Those that wait for a migration, and let requests on other keys go by. */
  held: HeldRequests | undefined = undefined;
  /** Whether it has only held requests, so that nothing but a new one, or their timer, will move it on. */
  idle = false;

  private waiting = new Denque<Request>();
  private readonly returned: Request[] = [];

  /** `slot` is undefined for a queue of one. */
  constructor(readonly slot: number | undefined) {}

  join(request: Request): void {
    this.waiting.push(request);
    this.own(request);
  }

  takeBack(request: Request): void {
    this.returned.push(request);
    this.lastError = request.retry?.lastError;
    this.metOutage = request.retry?.metOutage === true && !request.retry.wasAsked;
    this.own(request);
  }

  /** Whether requests have come back since the last round. They are older than any still in flight. */
  get hasReturns(): boolean {
    return this.returned.length > 0;
  }

  /** Notes that a request settled while it waited. Such are swept out in bulk. */
  forget(request: Request): void {
    this.disown(request);
    if (this.waiting.length <= 2 * this.size + 16) return;
    this.waiting = new Denque(this.waiting.toArray().filter(({ settled }) => !settled));
  }

  /** Only for when none of the slot's requests is in flight. */
  head(): Request | undefined {
    const { waiting, returned } = this;
    for (let request = returned.pop(); request; request = returned.pop()) waiting.unshift(request);
    for (let first = waiting.peekFront(); first; first = waiting.peekFront()) {
      if (!first.settled && !this.held?.take(first)) return first;
      waiting.shift();
    }
    return undefined;
  }

  /** Gives the held requests that are due their places again. Only for when none of the slot's requests is in flight. */
  restoreHeld(): void {
    const requests = this.held?.release();
    if (requests === undefined) return;
    this.backedOff = true;
    const all = requests.concat(this.returned.splice(0), this.waiting.toArray());
    this.waiting = new Denque(all.sort((a, b) => a.turn - b.turn));
  }

  /** Takes out the request that `head` gave. */
  shift(): void {
    this.disown(this.waiting.shift() as Request);
  }

  /** Counts a request as one of its own. */
  own(request: Request): Request {
    request.queue = this;
    this.size++;
    return request;
  }

  private disown(request: Request): void {
    request.queue = undefined;
    this.size--;
  }
}
