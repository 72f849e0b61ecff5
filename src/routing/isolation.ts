import type { SlotwiseError } from '../base/errors';
import { Session } from './session';

/**
 * Requests that were on the wire when a server hung up, and are sent again apart from everyone else, since one of
 * them may be the cause. While their own connections go on ending, they are halved until each is alone.
 */
export class Isolation extends Session {
  private members = 0;
  /** Where the members of each connection that ended have gone. */
  private readonly successors = new WeakMap<SlotwiseError, { next: Isolation; room: number }>();

  constructor() {
    super('normal');
  }

  /** Whether the connection that this error ended carried only one request. */
  wasAlone(error: SlotwiseError): boolean {
    return this.members === 1 && !this.successors.has(error);
  }

  join(): this {
    this.members++;
    return this;
  }

  leave(): void {
    if (--this.members === 0) this.release();
  }

  /** Moves a member on after this error, which ended its connection and no other. */
  halve(error: SlotwiseError): Isolation {
    let successor = this.successors.get(error);
    if (successor === undefined || successor.room === 0) {
      const room = successor ? Infinity : Math.ceil(this.members / 2);
      successor = { next: new Isolation(), room };
      this.successors.set(error, successor);
    }
    successor.room--;
    this.leave();
    return successor.next.join();
  }
}
