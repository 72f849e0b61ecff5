import { isUtf8 } from 'node:buffer';
import { invalidArgument } from '../base/errors';
import type { Events } from '../base/events';
import { SilenceTimer } from '../base/stalls';
import { type CallContext, Deferred, mapLoaded, withDeadline } from '../operations/context';
import { toBytes, toFields } from '../protocol/encode';
import type { Holdup } from '../routing/errors';
import type { Router } from '../routing/router';
import { Reconciler } from './reconciler';
import { type Listeners, Subscription } from './subscription';
import { channelId, type Kind, Topic } from './topic';

/** How long `unsubscribe` waits for the server's word. Delivery has stopped before then in any case. */
const UNSUBSCRIBE_MS = 1000;

export interface Unsubscribable {
  /** Stops delivery at once, and resolves when the server has been told. It may be called twice. */
  unsubscribe(): Promise<void>;
}

/** One client's subscriptions: what is wanted. */
export class Subscriptions {
  private readonly reconciler: Reconciler;

  constructor(
    router: Router,
    private readonly events: Events,
  ) {
    this.reconciler = new Reconciler(router.topology, () => router.failFast.review());
    router.shutdown.atEnd(() => this.reconciler.close());
  }

  /** Resolves once the servers have confirmed every channel. If it rejects, none is left subscribed. */
  async subscribe(
    outer: CallContext,
    kind: Kind,
    channels: unknown,
    listeners: Listeners,
  ): Promise<Unsubscribable> {
    const context = withDeadline(outer);
    const { router, settings } = context;
    const names = toFields(kind, Array.isArray(channels) ? [...channels] : [channels]).map(toBytes);
    router.shutdown.guard(kind);
    if (!router.topology.loaded) await mapLoaded(context, kind);
    const subscription = new Subscription(listeners, this.events);
    const confirmed = new Deferred();
    const holdup = (): Holdup => this.holdup();
    const isUnavailable = (): boolean =>
      [...subscription.awaited].some((topic) => this.reconciler.isUnavailable(topic));
    const wait = router.wait(
      { command: kind, endsAtClose: true, holdup, isUnavailable },
      settings,
      confirmed,
    );
    subscription.settle = (error) => (error ? wait.reject(error) : wait.resolve());
    if (!wait.settled) this.add(subscription, kind, names);
    try {
      await confirmed.promise;
    } catch (error) {
      void this.remove(subscription);
      throw error;
    } finally {
      subscription.settle = undefined;
    }
    let removed: Promise<void> | undefined;
    return { unsubscribe: () => (removed ??= this.remove(subscription)) };
  }

  private add(subscription: Subscription, kind: Kind, names: Buffer[]): void {
    const { reconciler } = this;
    if (subscription.listeners.buffers || !names.every((name) => isUtf8(name))) reconciler.readBuffers();
    for (const name of names) {
      const topic = reconciler.topics[kind].get(channelId(name)) ?? new Topic(kind, name);
      if (topic.subscriptions.has(subscription)) continue;
      topic.subscriptions.add(subscription);
      subscription.topics.push(topic);
      if (!topic.live) subscription.awaited.add(topic);
      reconciler.update(topic);
    }
    if (subscription.awaited.size === 0) subscription.settle?.();
  }

  private remove(subscription: Subscription): Promise<void> {
    const dropped = subscription.topics.flatMap((topic) => {
      topic.subscriptions.delete(subscription);
      return this.reconciler.update(topic);
    });
    return new Promise((resolve) => {
      const timer = new SilenceTimer(UNSUBSCRIBE_MS, resolve);
      Promise.all(dropped).then(() => {
        timer.cancel();
        resolve();
      });
    });
  }

  private holdup(): Holdup {
    const cause = this.reconciler.failure;
    const reason = `was not confirmed. ${cause?.message ?? 'Its node does not serve it now.'}`;
    return { reason, node: cause?.node === undefined ? undefined : { label: cause.node }, cause };
  }
}

export function checkListener(kind: Kind, listener: unknown): void {
  if (typeof listener !== 'function') {
    throw invalidArgument(
      `${kind.toLowerCase()}() takes a channel or an array of them, and then a listener.`,
      kind,
    );
  }
}
