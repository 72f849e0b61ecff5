import { isUtf8 } from 'node:buffer';
import { invalidArgument, SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import { SilenceTimer } from '../base/stalls';
import { now } from '../base/timers';
import { type CallContext, Deferred, until } from '../operations/context';
import { mapLoaded, waitingRequest } from '../operations/node-call';
import { toBytes, toFields } from '../protocol/encode';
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
    this.reconciler = new Reconciler(router.topology);
    router.shutdown.atEnd(() => this.reconciler.close());
  }

  /** Resolves once the servers have confirmed every channel. If it rejects, none is left subscribed. */
  async subscribe(
    context: CallContext,
    kind: Kind,
    channels: unknown,
    listeners: Listeners,
  ): Promise<Unsubscribable> {
    const { router } = context;
    const names = toFields(kind, Array.isArray(channels) ? [...channels] : [channels]).map(toBytes);
    router.shutdown.guard(kind);
    const deadline = now() + context.settings.timeoutMs;
    if (!router.topology.loaded) await mapLoaded(context, kind);
    const subscription = new Subscription(listeners, this.events);
    const confirmed = new Deferred();
    const limit = waitingRequest(until(context, deadline), kind, confirmed);
    subscription.settle = (error) => {
      router.untrack(limit);
      if (error) confirmed.reject(error);
      else confirmed.resolve(undefined);
    };
    if (router.track(limit)) this.add(subscription, kind, names);
    try {
      await confirmed.promise;
    } catch (error) {
      const failure = this.explain(error as SlotwiseError, kind);
      void this.remove(subscription);
      throw failure;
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

  private explain(error: SlotwiseError, command: Kind): SlotwiseError {
    if (error.code !== 'TIMEOUT') return error;
    const cause = this.reconciler.failure;
    const message = `${command} was not confirmed within timeoutMs. ${cause?.message ?? 'Its node does not serve it now.'}`;
    return new SlotwiseError('TIMEOUT', message, {
      outcome: 'not-applied',
      command,
      node: cause?.node,
      cause,
    });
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
