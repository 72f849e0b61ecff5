import type { SlotwiseError } from '../base/errors';
import { Session } from './session';

/** How often a request may end a connection that it has to itself. Fewer losses in a row can be bad luck. */
const MOST_LOSSES_ALONE = 6;

/**
 * Requests that were on the wire when a server hung up, and are sent again apart from everyone else, since one of
 * them may be the cause. While their own connections go on ending, they are halved until each is alone.
 */
export class Isolation extends Session {
  private members = 0;
  /** Where the members of each connection that ended have gone. */
  private readonly successors = new WeakMap<SlotwiseError, { next: Isolation; room: number }>();

  constructor(private readonly lossesAlone = 0) {
    super('normal');
  }

  /** Whether its one member has kept ending connections while the node served others. */
  get isGuilty(): boolean {
    return this.lossesAlone > MOST_LOSSES_ALONE;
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
      const isAlone = this.members === 1 && successor === undefined;
      const room = successor ? Infinity : Math.ceil(this.members / 2);
      successor = { next: new Isolation(isAlone ? this.lossesAlone + 1 : 0), room };
      this.successors.set(error, successor);
    }
    successor.room--;
    this.leave();
    return successor.next.join();
  }
}
