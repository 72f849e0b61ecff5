import type { ClusterEvents } from '../base/events';
import type { ClusterOptions } from '../base/options';
import type { Seeds } from '../base/seeds';
import { checkOptions, duration } from '../base/validate';
import { type Core, closeCore, openCore } from './core';
import { type Stats, statsOf } from './stats';
import { View } from './view';

type EventName = keyof ClusterEvents;
type Listener<Name extends EventName> = (...args: ClusterEvents[Name]) => unknown;

export interface CloseOptions {
  /** How long calls in progress may take before they reject with `CLOSED`. By default, the client's `timeoutMs`. */
  timeoutMs?: number | undefined;
}

/** A client for one Redis or Valkey cluster. It connects by itself, and calls wait for that. */
export class Cluster<Buffers extends boolean = false, Bigints extends boolean = false> extends View<
  Buffers,
  Bigints
> {
  readonly #core: Core;

  constructor(seeds: Seeds, options?: ClusterOptions<Buffers, Bigints>) {
    const core = openCore(seeds, options);
    super(core.context, core.features);
    this.#core = core;
  }

  /** Counters since the client was made, in total and by node. */
  stats(): Stats {
    return statsOf(this.#core.context.router, this.#core.features.usedCache);
  }

  /** Ends blocking calls, lets the other calls finish, then releases everything. It may be called twice. */
  async close(options?: CloseOptions): Promise<void> {
    const { timeoutMs } = checkOptions<CloseOptions>(options, {
      timeoutMs: (value, name) => (value === 0 ? 0 : duration(value, name)),
    });
    await closeCore(this.#core, timeoutMs);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  on<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    this.#core.events.on(name, listener as () => void);
    return this;
  }

  once<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    this.#core.events.once(name, listener as () => void);
    return this;
  }

  off<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    this.#core.events.off(name, listener as () => void);
    return this;
  }

  removeAllListeners(...name: [name?: EventName]): this {
    this.#core.events.removeAllListeners(...name);
    return this;
  }

  listenerCount(name: EventName): number {
    return this.#core.events.listenerCount(name);
  }

  /** As `off`. Node's `events.once` and `events.on` call it by this name. */
  removeListener<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    return this.off(name, listener);
  }
}
