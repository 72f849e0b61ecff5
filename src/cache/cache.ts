import type { CacheLimits } from '../base/options';
import { clearInterval, detached, setInterval } from '../base/timers';
import { untransformed } from '../commands';
import type { Connection } from '../connection/connection';
import type { Node } from '../nodes/node';
import { distinctKeys, placeholder } from '../operations/command';
import { type CallContext, mapLoaded, withoutSignal } from '../operations/context';
import type { Field } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { keyIdentity } from '../protocol/slot';
import { NO_FRAME, type Receiver, Request } from '../routing/request';
import type { Router } from '../routing/router';
import { cacheTime } from './clock';
import { HeldReads } from './held-reads';
import { Miss, type MissListener } from './miss';
import { PendingMisses } from './pending';
import { type Read, readName } from './read';
import { Store, type Validity } from './store';
import { Tracker, type Tracking } from './tracker';

const TICK_MS = 200;
/** A hit meets no redirect, so the map is polled to find slots that have moved. */
const POLL_TICKS = 5;
/** Past this many, callers that share a miss count toward the backlog. */
const FREE_WAITERS = 64;

/** The read cache: what is stored, what is on its way, and everything that makes either void. */
export class Cache implements MissListener {
  hits = 0;
  misses = 0;
  readonly ttlMs: number;
  readonly store: Store;
  readonly held: HeldReads;
  private readonly pending = new PendingMisses();
  private readonly trackers = new Map<Node, Tracker>();
  /** The writes that can change any key, and have yet to settle. */
  private readonly sweeps = new Set<Request>();
  private timer: NodeJS.Timeout | undefined = undefined;
  private ticks = 0;
  private usedAt = 0;
  private loading: Promise<unknown> | undefined = undefined;

  constructor(
    private readonly router: Router,
    limits: Required<CacheLimits>,
  ) {
    this.ttlMs = limits.ttlMs as number;
    this.store = new Store(router.topology, limits);
    this.held = new HeldReads(router.shutdown);
    router.observeWrites((request) => this.onWrite(request));
    router.topology.onChange(() => this.leaveFormerOwners());
    router.shutdown.atEnd(() => this.stop());
  }

  /** Whether a read made at this time has a miss to share, but for an invalidation that may lie unread. */
  mayShareAfterPoll(read: Read, time: number): boolean {
    return !this.held.isFresh(time) && this.pending.find(read)?.isAsNewAs(time) === false;
  }

  /** Has `receiver` told the reply to a read made at `time`. Gives the request to submit, unless one is on its way. */
  fetch(
    context: CallContext,
    read: Read,
    time: number,
    receiver: Receiver,
    index: number,
  ): Request | undefined {
    const { signal, timeoutMs } = context.settings;
    const running = this.pending.find(read);
    const isCurrent = running?.isAsNewAs(time) || (this.held.isFresh(time) && !running?.mayBeBehind(time));
    const miss =
      isCurrent && running?.suits(context.settings) ? running : new Miss(this, read, context.settings, time);
    const isCounted =
      signal !== undefined || miss.settings.timeoutMs !== timeoutMs || miss.waiters.length >= FREE_WAITERS;
    const wait = isCounted
      ? this.router.wait(
          { command: read.spec.name, slot: this.slotOf(read) },
          context.settings,
          receiver,
          index,
        )
      : undefined;
    if (wait?.settled) return undefined;
    miss.waiters.push({ receiver: wait ?? receiver, index });
    if (miss === running) return undefined;
    this.pending.add(miss, running);
    // Others may come to share it, so no one caller's signal ends it.
    return this.request(signal ? withoutSignal(context) : context, miss);
  }

  /** Why reads from some node go uncached, if they do. */
  get bypassReason(): string | undefined {
    return [...this.trackers.values()].find(({ bypassReason }) => bypassReason)?.bypassReason;
  }

  /** A read keeps its order by going on the shared connection, untracked, while that has a request for one of its keys. */
  cover(request: Request, node: Node, shared: Connection): Tracking | undefined {
    const { router } = this;
    const tracking = request.asking || request.session ? undefined : this.trackerAt(node).tracking;
    const isInOrder =
      this.sweeps.size === 0 &&
      (router.isAloneInSlot(request) || shared.carries((other) => request.sharesAKeyWith(other)) === false);
    if (tracking && isInOrder && request.lockWaiter) return tracking;
    router.withdraw(request);
    return undefined;
  }

  onHeldUp(request: Request): void {
    this.router.withdraw(request);
  }

  movesOf(slot: number): number {
    return this.router.topology.moves[slot] as number;
  }

  onEnded(miss: Miss, reply: RawReply, validity: Validity | undefined): void {
    if (!this.pending.remove(miss)) return;
    this.usedAt = cacheTime();
    if (validity)
      this.store.fill(miss.read, readName('GET', [], miss.settings), reply, validity, this.usedAt);
  }

  /** The first read from a node waits for its tracking, so that the second is already a hit. */
  private request(context: CallContext, miss: Miss): Request {
    const { topology } = this.router;
    const { spec, fields, keys } = miss.read;
    const slot = this.slotOf(miss.read);
    const request = new Request(
      untransformed(spec),
      slot,
      keys.length === 1 ? fields[0] : distinctKeys(fields.slice(0, keys.length)),
      NO_FRAME,
      context.settings,
      miss,
      0,
    );
    request.hooks = miss;
    // It goes on another connection than what follows it on its keys.
    request.lock = { keys: request.keyList, shareGroup: this };
    const ready = topology.loaded
      ? this.startingFor(slot)
      : this.mapLoaded(context).then(() => this.startingFor(slot));
    return ready === undefined ? request : after(ready, request);
  }

  private slotOf({ fields }: Read): number {
    return this.router.topology.slotOf(fields[0] as Field);
  }

  private startingFor(slot: number): Promise<void> | undefined {
    const owner = this.router.topology.owners[slot];
    return owner && !owner.failure ? this.trackerAt(owner).starting : undefined;
  }

  private mapLoaded(context: CallContext): Promise<unknown> {
    this.loading ??= mapLoaded(context, 'cache').finally(() => {
      this.loading = undefined;
    });
    return this.loading;
  }

  private trackerAt(node: Node): Tracker {
    let tracker = this.trackers.get(node);
    if (tracker === undefined) {
      tracker = detached(
        () => new Tracker(node, this.router.topology.context, (keys) => this.invalidate(keys)),
      );
      this.trackers.set(node, tracker);
      this.usedAt = cacheTime();
      this.timer ??= setInterval(() => this.tick(), TICK_MS).unref();
      if (this.router.shutdown.finished) this.stop();
    }
    return tracker;
  }

  /** Called as a write is issued and again as it settles: the server's word comes on another connection, and may be later. */
  private onWrite(request: Request): void {
    const { keys, keyList, spec, settled } = request;
    if (keys === undefined ? spec.changesAnyKey : spec.changesAnyKey === 'always') {
      if (settled) this.sweeps.delete(request);
      else this.held.flush();
      if (!settled && request.completion) this.sweeps.add(request);
      this.invalidate(null);
    } else {
      if (!settled) for (const key of keyList) this.held.flush(keyIdentity(key));
      this.invalidate(keyList);
    }
  }

  private invalidate(keys: readonly Field[] | null): void {
    if (keys === null) {
      this.store.clear();
      this.pending.clear();
      return;
    }
    for (const key of keys) {
      const identity = keyIdentity(key);
      this.store.delete(identity);
      this.pending.invalidate(identity);
    }
  }

  private tick(): void {
    const { topology } = this.router;
    // Everything stored has expired, so there is nothing to hear about.
    if (cacheTime() - this.usedAt > this.ttlMs + 1000 && this.pending.isEmpty) this.stop();
    const trackers = [...this.trackers.values()];
    for (const tracker of trackers) tracker.check();
    if (++this.ticks % POLL_TICKS === 0 && trackers.some(({ refusal }) => !refusal)) topology.poll();
  }

  /** The reads that a former primary has yet to answer go to its successor. */
  private leaveFormerOwners(): void {
    const owners = new Set(this.trackers.size > 0 ? this.router.topology.owners : []);
    for (const [node, tracker] of this.trackers) {
      if (owners.has(node)) continue;
      this.trackers.delete(node);
      tracker.close();
    }
  }

  private stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    for (const tracker of this.trackers.values()) tracker.close();
    this.trackers.clear();
    this.store.clear();
  }
}

/** Keeps a request's place until it is ready. */
function after(ready: Promise<unknown>, request: Request): Request {
  return placeholder(
    request,
    [...request.keyList],
    () => ready.catch(() => {}),
    () => request,
  );
}
