import Denque from 'denque';
import type { Field } from '../protocol/encode';
import { keyIdentity, SLOT_COUNT } from '../protocol/slot';
import type { Request } from './request';

/** Keys on which later requests must wait for this one's reply, because it may be refused where they would run. */
export interface LockRequest {
  readonly keys: readonly Field[];
  /** Requests of one group are refused alike, so they need not wait for each other. */
  shareGroup?: unknown;
  /** It is for a script that the node may lack. If it has to queue behind another group, it takes `SENT_WHOLE`. */
  readonly mayBeMissing?: boolean;
  /** May give a request that has to queue just behind it a lock of its own group. */
  recruit?(follower: Request): void;
}

/** The group of scripts that go with their source. Any script may follow them, since only a migration refuses them. */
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
  /** Unset once it has left. */
  request: Request | undefined;
  /** The locks that it has been given. */
  held: Lock[];
  /** How many it still waits for. */
  missing: number;
  /** It takes its locks in turn, but is not sent before `resume`. */
  isPaused: boolean;
  /** Set while its lock is only noted under this slot. */
  notedAt: number | undefined;
}

const NONE: Lock[] = [];

/** In one order, every request that queues takes this lock too, so that none overtakes it. No key has this identity. */
const TURN = '\u0100';

/** First-come locks on keys. A request with no lock of its own only passes through them; while none exists they cost nothing. */
export class KeyLocks {
  private readonly locks = new Map<string, Lock>();
  /** Locks whose queue may now move. Worked off in a loop, since a chain of them can be a million long. */
  private readonly freed = new Denque<Lock>();
  private granting = false;
  /** Most locks on one key never meet another request. So one in each slot is only noted, until another comes for that slot. */
  private noted: (LockWaiter | undefined)[] | undefined = undefined;
  private notes = 0;

  constructor(
    private readonly send: (request: Request, isNew: boolean) => void,
    private readonly hasOneOrder = false,
  ) {}

  get active(): boolean {
    return this.locks.size > 0 || this.notes > 0;
  }

  /** Sends the request now, or once the earlier locks on its keys have ended. */
  enter(request: Request, isPaused = false): void {
    const { locks } = this;
    const { slot, route, lock: wanted } = request;
    const takesTurn = this.hasOneOrder && (route.keepsOrder || route.kind === 'placeholder');
    // A request that is paused may turn out to have other keys than its slot's.
    if (this.notes > 0 && isPaused) for (const waiter of this.noted ?? []) this.takeNoted(waiter);
    else if (slot >= 0) this.takeNoted(this.noted?.[slot]);
    const isLocked = locks.size > 0 && request.keyList.some((key) => locks.has(keyIdentity(key)));
    if (isPaused || isLocked || (takesTurn && locks.has(TURN))) {
      const keys = request.keyList.map(keyIdentity);
      if (takesTurn) keys.push(TURN);
      this.queue(request, keys, isPaused);
      return;
    }
    if (wanted !== undefined) {
      const waiter: LockWaiter = { request, held: NONE, missing: 0, isPaused, notedAt: undefined };
      request.lockWaiter = waiter;
      if (wanted.keys.length > 1 || slot < 0) this.take(waiter, request);
      else {
        this.noted ??= new Array(SLOT_COUNT).fill(undefined);
        this.noted[slot] = waiter;
        this.notes++;
        waiter.notedAt = slot;
      }
    }
    this.send(request, true);
  }

  /** Gives a request the locks that it wants, which nobody has. */
  private take(waiter: LockWaiter, request: Request): void {
    const { keys, shareGroup } = request.lock as LockRequest;
    waiter.held = [];
    for (const key of keys.map(keyIdentity)) {
      if (waiter.held.length > 0 && this.locks.has(key)) continue;
      const lock = { key, holders: 1, shareGroup, holder: request, queue: undefined };
      this.locks.set(key, lock);
      waiter.held.push(lock);
    }
  }

  private takeNoted(waiter: LockWaiter | undefined): void {
    if (waiter !== undefined && this.dropNote(waiter)) this.take(waiter, waiter.request as Request);
  }

  /** Returns whether there was one. */
  private dropNote(waiter: LockWaiter): boolean {
    if (waiter.notedAt === undefined) return false;
    (this.noted as unknown[])[waiter.notedAt] = undefined;
    this.notes--;
    waiter.notedAt = undefined;
    return true;
  }

  private queue(request: Request, keys: string[], isPaused: boolean): void {
    const distinct = new Set(keys);
    const waiter: LockWaiter = { request, held: [], missing: distinct.size, isPaused, notedAt: undefined };
    request.lockWaiter = waiter;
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
      if (!isPaused) (ahead?.request ?? lock.holder)?.lock?.recruit?.(request);
      const wanted = request.lock;
      if (wanted?.mayBeMissing && isBehindAnotherGroup(wanted, ahead, lock)) wanted.shareGroup = SENT_WHOLE;
      lock.queue.push(waiter);
      this.freed.push(lock);
    }
    this.grant();
  }

  resume({ lockWaiter: waiter }: Request): void {
    if (waiter === undefined) return;
    waiter.isPaused = false;
    if (waiter.missing === 0) this.pass(waiter);
    this.grant();
  }

  /** From within `send`: another request takes this one's place, on some of its keys. */
  handOver(from: Request, to: Request): void {
    const waiter = from.lockWaiter as LockWaiter;
    waiter.request = to;
    for (const lock of waiter.held) lock.holder = to;
    to.lockWaiter = waiter;
    from.lockWaiter = undefined;
  }

  isWaiting(request: Request): boolean {
    return (request.lockWaiter?.missing ?? 0) > 0;
  }

  /** The request has settled, or gives up its place. */
  leave(request: Request): void {
    const { lockWaiter } = request;
    if (lockWaiter === undefined) return;
    request.lockWaiter = undefined;
    lockWaiter.request = undefined;
    if (this.dropNote(lockWaiter)) return;
    for (const lock of lockWaiter.held.splice(0)) this.release(lock);
    this.grant();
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
        const { request } = waiter;
        if (request && !mayHold(request, lock)) break;
        lock.queue?.shift();
        if (request) this.give(lock, waiter, request);
      }
      if (lock.holders === 0 && this.locks.get(lock.key) === lock) this.locks.delete(lock.key);
    }
    this.granting = false;
  }

  private give(lock: Lock, waiter: LockWaiter, request: Request): void {
    lock.holders++;
    lock.shareGroup = request.lock?.shareGroup;
    lock.holder = request;
    waiter.held.push(lock);
    if (--waiter.missing === 0 && !waiter.isPaused) this.pass(waiter);
  }

  /** Sends a request that has all its locks, and frees those that it does not want. */
  private pass(waiter: LockWaiter): void {
    this.send(waiter.request as Request, false);
    const { request, held } = waiter;
    if (request === undefined) return;
    const wanted = new Set(request.lock?.keys.map(keyIdentity));
    waiter.held = held.filter(({ key }) => wanted.has(key));
    for (const lock of held) {
      if (!wanted.has(lock.key)) this.release(lock);
      else if (lock.queue) this.freed.push(lock);
    }
    if (wanted.size === 0) request.lockWaiter = undefined;
  }
}

function isBehindAnotherGroup(
  { shareGroup }: LockRequest,
  ahead: LockWaiter | undefined,
  lock: Lock,
): boolean {
  if (ahead) return ahead.request?.lock?.shareGroup !== shareGroup;
  return lock.holders > 0 && lock.shareGroup !== shareGroup && lock.shareGroup !== SENT_WHOLE;
}

function mayHold({ lock: wanted, keys }: Request, lock: Lock): boolean {
  if (lock.holders === 0) return true;
  // One that shared the lock would be sent ahead of a holder that still waits.
  const ahead = lock.holder?.lockWaiter;
  if (ahead && (ahead.missing > 0 || ahead.isPaused)) return false;
  if (wanted?.mayBeMissing && lock.shareGroup === SENT_WHOLE) return true;
  if (wanted?.shareGroup === undefined || wanted.shareGroup !== lock.shareGroup) return false;
  // Scripts are refused alike only if they travel together: between two writes, anyone may load one.
  return !wanted.mayBeMissing || Array.isArray(keys) || !lock.holder?.written;
}
