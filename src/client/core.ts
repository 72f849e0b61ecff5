import { Events } from '../base/events';
import { type CacheLimits, callSettings, checkClusterOptions, DEFAULT_CALL_SETTINGS } from '../base/options';
import { detached } from '../base/timers';
import { Cache } from '../cache/cache';
import type { ConnectionSettings } from '../connection/socket';
import { Catalog } from '../operations/catalog';
import type { CallContext } from '../operations/context';
import { Channels } from '../operations/exactly-once/channels';
import { ScriptRegistry } from '../operations/scripts/registry';
import { Subscriptions } from '../pubsub/subscribe';
import { Router } from '../routing/router';
import { routerSettings } from './settings';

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

/** Everything behind a client's front. */
export interface Core {
  readonly context: CallContext;
  readonly events: Events;
  readonly features: Features;
}

/** Checks what a user gave, and starts connecting unless that is to be lazy. */
export function openCore(seeds: unknown, options: unknown, connection?: Partial<ConnectionSettings>): Core {
  const checked = checkClusterOptions(options);
  const events = new Events();
  const settings = routerSettings(seeds, checked);
  const router = detached(
    () => new Router({ ...settings, connection: { ...settings.connection, ...connection } }, events),
  );
  const state = { catalog: new Catalog(), channels: new Channels(router), scripts: new ScriptRegistry() };
  const context = { router, state, settings: callSettings(DEFAULT_CALL_SETTINGS, checked) };
  return { context, events, features: new Features(router, events, checked.cacheLimits) };
}

/** Closes a core. By default its calls have their own `timeoutMs` to finish, or the usual one if that is endless. */
export function closeCore({ context: { router, settings } }: Core, timeoutMs?: number): Promise<void> {
  const usual = settings.timeoutMs === Infinity ? DEFAULT_CALL_SETTINGS : settings;
  return router.shutdown.begin(timeoutMs ?? usual.timeoutMs);
}
