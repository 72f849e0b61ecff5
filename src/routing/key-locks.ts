import Denque from 'denque';
import type { Field } from '../protocol/encode';
import { keyIdentity } from '../protocol/slot';
import { NO_FRAME, Request } from './request';

/** Keys on which later requests must wait for this one's reply, because it may be refused where they would run. */
export interface Claim {
  readonly keys: readonly Field[];
  /** Requests of one lane are refused alike, so they need not wait for each other. */
  lane?: unknown;
  /** It is for a script that the node may lack. If it has to queue behind another lane, it takes `SENT_WHOLE`. */
  readonly optional?: boolean;
  /** It only holds the keys: see `hold`. */
  readonly sendsNothing?: boolean;
}

/** The lane of scripts that go with their source. Any script may follow them, since only a migration refuses them. */
export const SENT_WHOLE = Symbol('sent whole');

interface Lock {
  readonly key: string;
  holders: number;
  lane: unknown;
  /** The latest to be given it. */
  holder: Request | undefined;
  /** Made when somebody first has to queue. */
  queue: Denque<Ticket> | undefined;
}

export interface Ticket {
  readonly request: Request;
  /** The locks that it has been given. */
  held: Lock[];
  /** How many it still waits for. */
  missing: number;
}

/** First-come locks on keys. A request with no claim only passes through them; while none exists they cost nothing. */
export class KeyLocks {
  private readonly locks = new Map<string, Lock>();
  /** Locks whose queue may now move. Worked off in a loop, since a chain of them can be a million long. */
  private readonly freed = new Denque<Lock>();
  private granting = false;

  constructor(private readonly send: (request: Request, isNew: boolean) => void) {}

  get active(): boolean {
    return this.locks.size > 0;
  }

  /** Dispatches the request now, or once the earlier claims on its keys have ended. */
  enter(request: Request): void {
    const keys = request.keyList.map(keyIdentity);
    if (keys.some((key) => this.locks.has(key))) {
      this.queue(request, keys);
      return;
    }
    const { claim } = request;
    if (claim !== undefined) {
      const held: Lock[] = [];
      for (const key of claim.keys.length === keys.length ? keys : claim.keys.map(keyIdentity)) {
        if (held.length > 0 && this.locks.has(key)) continue;
        const lock = { key, holders: 1, lane: claim.lane, holder: request, queue: undefined };
        this.locks.set(key, lock);
        held.push(lock);
      }
      request.ticket = { request, held, missing: 0 };
    }
    this.dispatch(request, true);
  }

  private queue(request: Request, keys: string[]): void {
    const distinct = new Set(keys);
    const ticket: Ticket = { request, held: [], missing: distinct.size };
    request.ticket = ticket;
    let followsOwnLane = true;
    for (const key of distinct) {
      const lock = this.locks.get(key) ?? {
        key,
        holders: 0,
        lane: undefined,
        holder: undefined,
        queue: undefined,
      };
      this.locks.set(key, lock);
      lock.queue ??= new Denque();
      const ahead = lock.queue.peekBack();
      if (ahead || lock.holders > 0)
        followsOwnLane &&= (ahead ? ahead.request.claim?.lane : lock.lane) === request.claim?.lane;
      lock.queue.push(ticket);
      this.freed.push(lock);
    }
    this.grant();
    if (ticket.missing > 0 && !followsOwnLane && request.claim?.optional) request.claim.lane = SENT_WHOLE;
  }

  /** Takes the locks of a request's keys on behalf of nothing that is sent, and gives the way to free them. */
  hold({ facts, slot, keys, keyList, settings, receiver }: Request): () => void {
    const standIn = new Request(facts, slot, keys, NO_FRAME, settings, receiver, 0);
    standIn.claim = { keys: keyList, sendsNothing: true };
    this.enter(standIn);
    return () => {
      standIn.settled = true;
      this.leave(standIn);
    };
  }

  isWaiting(request: Request): boolean {
    return (request.ticket?.missing ?? 0) > 0;
  }

  /** The request has settled. */
  leave(request: Request): void {
    const { ticket } = request;
    if (ticket === undefined) return;
    request.ticket = undefined;
    for (const lock of ticket.held) this.release(lock);
    this.grant();
  }

  private dispatch(request: Request, isNew = false): void {
    if (!request.claim?.sendsNothing) this.send(request, isNew);
  }

  private release(lock: Lock): void {
    // A busy Map keeps its deleted entries until the next full collection, and they must not keep the request.
    if (--lock.holders === 0) lock.holder = undefined;
    if (lock.queue !== undefined) this.freed.push(lock);
    else if (lock.holders === 0) this.locks.delete(lock.key);
  }

  private grant(): void {
    if (this.granting) return;
    this.granting = true;
    for (let lock = this.freed.shift(); lock; lock = this.freed.shift()) {
      for (let ticket = lock.queue?.peekFront(); ticket; ticket = lock.queue?.peekFront()) {
        if (!mayHold(ticket.request, lock) && !ticket.request.settled) break;
        lock.queue?.shift();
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
    for (const held of ticket.held) if (!claimed.has(held.key)) this.release(held);
    ticket.held = ticket.held.filter(({ key }) => claimed.has(key));
    if (claimed.size === 0) request.ticket = undefined;
  }
}

function mayHold({ claim, keys }: Request, lock: Lock): boolean {
  if (lock.holders === 0) return true;
  if (claim?.optional && lock.lane === SENT_WHOLE) return true;
  if (claim?.lane === undefined || claim.lane !== lock.lane) return false;
  // Scripts are refused alike only if they travel together: between two writes, anyone may load one.
  return !claim.optional || Array.isArray(keys) || !lock.holder?.written;
}
