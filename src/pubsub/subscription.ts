import { AsyncResource } from 'node:async_hooks';
import type { SlotwiseError } from '../base/errors';
import type { Events } from '../base/events';
import { setImmediate } from '../base/timers';
import { type Field, toBytes } from '../protocol/encode';
import type { Topic } from './topic';

export interface Listeners {
  onMessage(message: never, channel: never): unknown;
  onGap: ((channels: never[]) => unknown) | undefined;
  buffers: boolean;
}

/** One call of `subscribe`: its topics, and its caller's functions. */
export class Subscription {
  readonly topics: Topic[] = [];
  /** Until the call resolves, its topics that are not live. */
  readonly awaited = new Set<Topic>();
  /** Settles the call. Unset once it has. */
  settle: ((error?: SlotwiseError) => void) | undefined = undefined;
  private gaps: Topic[] = [];
  /** The subscriber's async context. The connection, which others share, has another. */
  private readonly asyncContext = new AsyncResource('slotwise.subscription');

  constructor(
    readonly listeners: Listeners,
    private readonly events: Events,
  ) {}

  /** `shared` says that others are given the same bytes, which this listener might change. */
  deliver(message: Field, channel: Field, shared: boolean): void {
    try {
      const result = this.asyncContext.runInAsyncScope(
        this.listeners.onMessage as (...args: unknown[]) => unknown,
        undefined,
        this.present(message, shared),
        this.present(channel, shared),
      );
      if (result instanceof Promise) result.catch(this.events.surface);
    } catch (error) {
      this.events.surface(error);
    }
  }

  /** The topic is live, for the first time or again. A gap is told only now, when catching up can no longer miss more. */
  onLive(topic: Topic): void {
    if (this.awaited.delete(topic)) {
      if (this.awaited.size === 0) this.settle?.();
    } else if (this.listeners.onGap && this.gaps.push(topic) === 1) setImmediate(() => this.reportGaps());
  }

  private reportGaps(): void {
    const gaps = [...new Set(this.gaps)].filter(({ subscriptions }) => subscriptions.has(this));
    this.gaps = [];
    if (gaps.length === 0) return;
    const channels = gaps.map(({ name }) => this.present(name, true));
    this.events.guard(() => this.asyncContext.runInAsyncScope(() => this.listeners.onGap?.(channels)));
  }

  private present(field: Field, copy: boolean): never {
    if (!this.listeners.buffers) return (typeof field === 'string' ? field : field.toString()) as never;
    return (copy ? Buffer.from(field) : toBytes(field)) as never;
  }
}
