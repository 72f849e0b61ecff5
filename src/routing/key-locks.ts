import Denque from 'denque';
import type { Field } from '../protocol/encode';
import { keyIdentity } from '../protocol/slot';
import type { Request } from './request';

/** Keys on which later requests must wait for this one's reply, because it may be refused where they would run. */
export interface Claim {
  readonly keys: readonly Field[];
  /** Requests of one lane are refused alike, so they need not wait for each other. */
  readonly lane?: unknown;
  /** The request can do without it, and does if it has to queue behind another lane: the claim is then removed. */
  readonly optional?: boolean;
}

interface Lock {
  readonly key: string;
  holders: number;
  lane: unknown;
  /** The latest to be given it. */
  holder: Request | undefined;
  readonly queue: Denque<Ticket>;
}

interface Ticket {
  readonly request: Request;
  /** The locks that it has been given. */
  held: Lock[];
  /** How many it still waits for. */
  missing: number;
}

/** First-come locks on keys. A request with no claim only passes through them; while none exists they cost nothing. */
export class KeyLocks {
  private readonly locks = new Map<string, Lock>();
  private readonly tickets = new Map<Request, Ticket>();
  /** Locks whose queue may now move. Worked off in a loop, since a chain of them can be a million long. */
  private readonly freed = new Denque<Lock>();
  private granting = false;

  constructor(private readonly dispatch: (request: Request) => void) {}

  get active(): boolean {
    return this.locks.size > 0;
  }

  /** Dispatches the request now, or once the earlier claims on its keys have ended. */
  enter(request: Request): void {
    const keys = request.keyList.map(keyIdentity);
    if (request.claim === undefined && !keys.some((key) => this.locks.has(key))) {
      this.dispatch(request);
      return;
    }
    const distinct = new Set(keys);
    const ticket: Ticket = { request, held: [], missing: distinct.size };
    this.tickets.set(request, ticket);
    let followsOwnLane = true;
    for (const key of distinct) {
      const lock = this.locks.get(key) ?? {
        key,
        holders: 0,
        lane: undefined,
        holder: undefined,
        queue: new Denque<Ticket>(),
      };
      this.locks.set(key, lock);
      const ahead = lock.queue.peekBack();
      if (ahead || lock.holders > 0)
        followsOwnLane &&= (ahead ? ahead.request.claim?.lane : lock.lane) === request.claim?.lane;
      lock.queue.push(ticket);
      this.freed.push(lock);
    }
    this.grant();
    if (ticket.missing > 0 && !followsOwnLane && request.claim?.optional) request.claim = undefined;
  }

  isWaiting(request: Request): boolean {
    return (this.tickets.get(request)?.missing ?? 0) > 0;
  }

  /** The request has settled. */
  leave(request: Request): void {
    const ticket = this.tickets.get(request);
    if (ticket === undefined) return;
    this.tickets.delete(request);
    this.release(ticket, () => true);
    this.grant();
  }

  private release(ticket: Ticket, which: (lock: Lock) => boolean): void {
    ticket.held = ticket.held.filter((lock) => {
      if (!which(lock)) return true;
      lock.holders--;
      this.freed.push(lock);
      return false;
    });
  }

  private grant(): void {
    if (this.granting) return;
    this.granting = true;
    for (let lock = this.freed.shift(); lock; lock = this.freed.shift()) {
      for (let ticket = lock.queue.peekFront(); ticket; ticket = lock.queue.peekFront()) {
        if (!mayHold(ticket.request, lock) && !ticket.request.settled) break;
        lock.queue.shift();
        if (!ticket.request.settled) this.give(lock, ticket);
      }
      if (lock.holders === 0 && this.locks.get(lock.key) === lock) this.locks.delete(lock.key);
    }
    this.granting = false;
  }

  private give(lock: Lock, ticket: Ticket): void {
    const { request } = ticket;
    lock.holders++;
    lock.lane = request.claim?.lane;
    lock.holder = request;
    ticket.held.push(lock);
    if (--ticket.missing > 0) return;
    this.dispatch(request);
    if (request.claim?.keys.length === request.keyList.length) return;
    const claimed = new Set(request.claim?.keys.map(keyIdentity));
    this.release(ticket, ({ key }) => !claimed.has(key));
    if (claimed.size === 0) this.tickets.delete(request);
  }
}

function mayHold({ claim, keys }: Request, lock: Lock): boolean {
  if (lock.holders === 0) return true;
  if (claim?.lane === undefined || claim.lane !== lock.lane) return false;
  // Scripts are refused alike only if they travel together: between two writes, anyone may load one.
  return !claim.optional || Array.isArray(keys) || !lock.holder?.written;
}
