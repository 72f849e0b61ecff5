import type { EventEmitter } from 'node:events';
import { prefixed } from '../../operations/prefix';
import type { Field } from '../../protocol/encode';
import type { Unsubscribable } from '../../pubsub/subscribe';
import { channelId, type Kind } from '../../pubsub/topic';
import type { Bridge } from './bridge';
import { loosely, toError } from './translate';

const EVENTS: Record<Kind, string> = { SUBSCRIBE: 'message', PSUBSCRIBE: 'pmessage', SSUBSCRIBE: 'smessage' };

/** ioredis's subscriptions: one for each name, however often it is asked for, with its messages as events. */
export class EventSubscriptions {
  private readonly held: Record<Kind, Map<string, { name: Field; subscription: Promise<Unsubscribable> }>> = {
    SUBSCRIBE: new Map(),
    PSUBSCRIBE: new Map(),
    SSUBSCRIBE: new Map(),
  };

  constructor(private readonly emitter: EventEmitter) {}

  /** Resolves to the number of subscriptions, as the server would count them on one connection. */
  async subscribe(bridge: Bridge, kind: Kind, args: unknown[]): Promise<number> {
    const subscriptions = this.names(bridge, kind, args).map((name) => this.hold(bridge, kind, name));
    const count = this.count(kind);
    await Promise.all(subscriptions).catch((error) => Promise.reject(toError(error)));
    return count;
  }

  async unsubscribe(bridge: Bridge, kind: Kind, args: unknown[]): Promise<number> {
    const held = this.held[kind];
    const names = this.names(bridge, kind, args);
    const ids = names.length > 0 ? names.map(channelId) : [...held.keys()];
    const ended = ids.map((id) => {
      const subscription = held.get(id)?.subscription;
      held.delete(id);
      return subscription?.then((live) => live.unsubscribe());
    });
    const count = this.count(kind);
    await Promise.allSettled(ended);
    return count;
  }

  /** Carries the subscriptions over to a new bridge. */
  restore(bridge: Bridge): void {
    for (const kind of Object.keys(EVENTS) as Kind[]) {
      const names = [...this.held[kind].values()].map(({ name }) => name);
      this.held[kind].clear();
      for (const name of names) this.hold(bridge, kind, name).catch(() => {});
    }
  }

  /** ioredis takes a sharded channel for a key. */
  private names({ keyPrefix }: Bridge, kind: Kind, args: unknown[]): Field[] {
    return loosely(args).map((name) => (kind === 'SSUBSCRIBE' ? prefixed(keyPrefix, name) : name));
  }

  private count(kind: Kind): number {
    const { SUBSCRIBE, PSUBSCRIBE, SSUBSCRIBE } = this.held;
    return kind === 'SSUBSCRIBE' ? SSUBSCRIBE.size : SUBSCRIBE.size + PSUBSCRIBE.size;
  }

  private hold({ core }: Bridge, kind: Kind, name: Field): Promise<Unsubscribable> {
    const held = this.held[kind];
    const id = channelId(name);
    const existing = held.get(id);
    if (existing) return existing.subscription;
    const { emitter } = this;
    const event = EVENTS[kind];
    const bufferEvent = `${event}Buffer`;
    const pattern = kind === 'PSUBSCRIBE' ? [name.toString()] : [];
    const onMessage = (message: Buffer, channel: Buffer): void => {
      if (held.get(id) !== entry) return;
      if (emitter.listenerCount(event) > 0)
        emitter.emit(event, ...pattern, channel.toString(), message.toString());
      emitter.emit(bufferEvent, ...pattern, channel, message);
    };
    const subscription = core.features.subscriptions.subscribe(core.context, kind, name, {
      onMessage,
      onGap: undefined,
      buffers: true,
    });
    const entry = { name, subscription };
    held.set(id, entry);
    subscription.catch(() => held.get(id) === entry && held.delete(id));
    return subscription;
  }
}
