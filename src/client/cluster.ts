import { checkOptions, duration } from '../base/checks';
import { type ClusterEvents, Events } from '../base/events';
import {
  type ClusterOptions,
  callSettings,
  checkClusterOptions,
  DEFAULT_CALL_SETTINGS,
} from '../base/options';
import type { Seeds } from '../base/seeds';
import { Catalog } from '../operations/catalog';
import { Ledgers } from '../operations/ledger';
import { LoadedCode } from '../operations/loaded-code';
import type { Scope } from '../operations/scope';
import { Router } from '../routing/router';
import { Features } from './features';
import { routerSettings } from './settings';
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
  readonly #scope: Scope;
  readonly #events: Events;
  readonly #features: Features;

  constructor(seeds: Seeds, options?: ClusterOptions<Buffers, Bigints>) {
    const checked = checkClusterOptions(options);
    const events = new Events();
    const router = new Router(routerSettings(seeds, checked), events);
    const state = { catalog: new Catalog(), ledgers: new Ledgers(), code: new LoadedCode() };
    const scope = { router, state, settings: callSettings(DEFAULT_CALL_SETTINGS, checked) };
    const features = new Features(router, events, checked.cacheLimits);
    super(scope, features);
    this.#features = features;
    this.#scope = scope;
    this.#events = events;
  }

  /** Counters since the client was made, in total and by node. */
  stats(): Stats {
    return statsOf(this.#scope.router, this.#features.usedCache);
  }

  /** Ends blocking calls, lets the other calls finish, then releases everything. It may be called twice. */
  async close(options?: CloseOptions): Promise<void> {
    const { router, settings } = this.#scope;
    const { timeoutMs } = checkOptions<CloseOptions>(options, {
      timeoutMs: (value, name) => (value === 0 ? 0 : duration(value, name)),
    });
    const usual = settings.timeoutMs === Infinity ? DEFAULT_CALL_SETTINGS : settings;
    await router.shutdown.begin(timeoutMs ?? usual.timeoutMs);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  on<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    this.#events.on(name, listener as () => void);
    return this;
  }

  once<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    this.#events.once(name, listener as () => void);
    return this;
  }

  off<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    this.#events.off(name, listener as () => void);
    return this;
  }

  removeAllListeners(...name: [name?: EventName]): this {
    this.#events.removeAllListeners(...name);
    return this;
  }

  listenerCount(name: EventName): number {
    return this.#events.listenerCount(name);
  }

  /** As `off`. Node's `events.once` and `events.on` call it by this name. */
  removeListener<Name extends EventName>(name: Name, listener: Listener<Name>): this {
    return this.off(name, listener);
  }
}
