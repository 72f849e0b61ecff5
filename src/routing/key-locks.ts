import Denque from 'denque';
import type { Field } from '../protocol/encode';
import { keyIdentity } from '../protocol/slot';
import { NO_FRAME, Request } from './request';

/** Keys on which later requests must wait for this one's reply, because it may be refused where they would run. */
export interface LockRequest {
  readonly keys: readonly Field[];
  /** Requests of one lane are refused alike, so they need not wait for each other. */
  shareGroup?: unknown;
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
  shareGroup: unknown;
  /** The latest to be given it. */
  holder: Request | undefined;
  /** Made when somebody first has to queue. */
  queue: Denque<LockWaiter> | undefined;
}

export interface LockWaiter {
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
    const wanted = request.lock;
    if (wanted !== undefined) {
      const held: Lock[] = [];
      for (const key of wanted.keys.length === keys.length ? keys : wanted.keys.map(keyIdentity)) {
        if (held.length > 0 && this.locks.has(key)) continue;
        const lock = { key, holders: 1, shareGroup: wanted.shareGroup, holder: request, queue: undefined };
        this.locks.set(key, lock);
        held.push(lock);
      }
      request.lockWaiter = { request, held, missing: 0 };
    }
    this.dispatch(request, true);
  }

  private queue(request: Request, keys: string[]): void {
    const distinct = new Set(keys);
    const waiter: LockWaiter = { request, held: [], missing: distinct.size };
    request.lockWaiter = waiter;
    let followsOwnGroup = true;
    for (const key of distinct) {
      const lock = this.locks.get(key) ?? {
        key,
        holders: 0,
        shareGroup: undefined,
        holder: undefined,
        queue: undefined,
      };
      this.locks.set(key, lock);
      lock.queue ??= new Denque();
      const ahead = lock.queue.peekBack();
      if (ahead || lock.holders > 0)
        followsOwnGroup &&=
          (ahead ? ahead.request.lock?.shareGroup : lock.shareGroup) === request.lock?.shareGroup;
      lock.queue.push(waiter);
      this.freed.push(lock);
    }
    this.grant();
    if (waiter.missing > 0 && !followsOwnGroup && request.lock?.optional)
      request.lock.shareGroup = SENT_WHOLE;
  }

  /** Takes the locks of a request's keys on behalf of nothing that is sent, and gives the way to free them. */
  hold({ spec, slot, keys, keyList, settings, receiver }: Request): () => void {
    const standIn = new Request(spec, slot, keys, NO_FRAME, settings, receiver, 0);
    standIn.lock = { keys: keyList, sendsNothing: true };
    this.enter(standIn);
    return () => {
      standIn.settled = true;
      this.leave(standIn);
    };
  }

  isWaiting(request: Request): boolean {
    return (request.lockWaiter?.missing ?? 0) > 0;
  }

  /** The request has settled. */
  leave(request: Request): void {
    const { lockWaiter } = request;
    if (lockWaiter === undefined) return;
    request.lockWaiter = undefined;
    for (const lock of lockWaiter.held) this.release(lock);
    this.grant();
  }

  private dispatch(request: Request, isNew = false): void {
    if (!request.lock?.sendsNothing) this.send(request, isNew);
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
      for (let waiter = lock.queue?.peekFront(); waiter; waiter = lock.queue?.peekFront()) {
        if (!mayHold(waiter.request, lock) && !waiter.request.settled) break;
        lock.queue?.shift();
        if (!waiter.request.settled) this.give(lock, waiter);
      }
      if (lock.holders === 0 && this.locks.get(lock.key) === lock) this.locks.delete(lock.key);
    }
    this.granting = false;
  }

  private give(lock: Lock, waiter: LockWaiter): void {
    const { request } = waiter;
    lock.holders++;
    lock.shareGroup = request.lock?.shareGroup;
    lock.holder = request;
    waiter.held.push(lock);
    if (--waiter.missing > 0) return;
    this.dispatch(request);
    if (request.lock?.keys.length === request.keyList.length) return;
    const claimed = new Set(request.lock?.keys.map(keyIdentity));
    for (const held of waiter.held) if (!claimed.has(held.key)) this.release(held);
    waiter.held = waiter.held.filter(({ key }) => claimed.has(key));
    if (claimed.size === 0) request.lockWaiter = undefined;
  }
}

function mayHold({ lock: wanted, keys }: Request, lock: Lock): boolean {
  if (lock.holders === 0) return true;
  if (wanted?.optional && lock.shareGroup === SENT_WHOLE) return true;
  if (wanted?.shareGroup === undefined || wanted.shareGroup !== lock.shareGroup) return false;
  // Scripts are refused alike only if they travel together: between two writes, anyone may load one.
  return !wanted.optional || Array.isArray(keys) || !lock.holder?.written;
}
