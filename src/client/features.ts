import type { Events } from '../base/events';
import type { CacheLimits } from '../base/options';
import { Cache } from '../cache/cache';
import { Subscriptions } from '../pubsub/subscribe';
import type { Router } from '../routing/router';

const DEFAULT_CACHE_LIMITS = { maxBytes: 64 * 2 ** 20, ttlMs: 60_000 };

/** The parts of a client that are made on first use, so that they cost nothing until then. */
export class Features {
  usedCache: Cache | undefined = undefined;
  private usedSubscriptions: Subscriptions | undefined = undefined;

  constructor(
    private readonly router: Router,
    private readonly events: Events,
    private readonly cacheLimits: CacheLimits | undefined,
  ) {}

  get cache(): Cache {
    this.usedCache ??= new Cache(this.router, { ...DEFAULT_CACHE_LIMITS, ...this.cacheLimits });
    return this.usedCache;
  }

  get subscriptions(): Subscriptions {
    this.usedSubscriptions ??= new Subscriptions(this.router, this.events);
    return this.usedSubscriptions;
  }
}
