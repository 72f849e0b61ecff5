import Denque from 'denque';
import type { Request } from './request';

/**
 * Requests that wait to be sent, in the order issued. A slot has a line only while something holds it up;
 * a request that keeps no order has one to itself.
 *
 * The requests of a slot that are in flight are all on one connection, and older than those in its line.
 * So those that come back do so in order, and belong at the front.
 */
export class Line {
  /** The last attempt was turned away, so the head goes alone: or the node might refuse it and run the next. */
  wary = false;
  /** Above 0, the line backs off before it is tried again: by this many failed attempts. */
  setbacks = 0;
  /** Whether it has backed off since its last round. */
  backedOff = false;
  /** What last turned one of its requests away. */
  setback: Error | undefined = undefined;
  /** How many of its requests have not settled. */
  size = 0;

  private waiting = new Denque<Request>();
  private readonly returned: Request[] = [];

  /** `slot` is undefined for a line of one. */
  constructor(readonly slot: number | undefined) {}

  join(request: Request): void {
    this.waiting.push(request);
    this.own(request);
  }

  takeBack(request: Request): void {
    this.returned.push(request);
    this.setback = request.detour?.setback;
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
    while (waiting.peekFront()?.settled) waiting.shift();
    return waiting.peekFront();
  }

  /** Takes out the request that `head` gave. */
  shift(): void {
    this.disown(this.waiting.shift() as Request);
  }

  private own(request: Request): void {
    request.line = this;
    this.size++;
  }

  private disown(request: Request): void {
    request.line = undefined;
    this.size--;
  }
}
