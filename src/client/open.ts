import { Events } from '../base/events';
import { callSettings, checkClusterOptions, DEFAULT_CALL_SETTINGS } from '../base/options';
import { detached } from '../base/timers';
import type { ConnectionSettings } from '../connection/settings';
import { Catalog } from '../operations/catalog';
import { Ledgers } from '../operations/ledger';
import { LoadedCode } from '../operations/loaded-code';
import type { Scope } from '../operations/scope';
import { Router } from '../routing/router';
import { Features } from './features';
import { routerSettings } from './settings';

/** Everything behind a client's front. */
export interface Core {
  readonly scope: Scope;
  readonly events: Events;
  readonly features: Features;
}

/** Checks what a user gave, and starts connecting. */
export function openCore(seeds: unknown, options: unknown, connection?: Partial<ConnectionSettings>): Core {
  const checked = checkClusterOptions(options);
  const events = new Events();
  const settings = routerSettings(seeds, checked);
  const router = detached(
    () => new Router({ ...settings, connection: { ...settings.connection, ...connection } }, events),
  );
  const state = { catalog: new Catalog(), ledgers: new Ledgers(), code: new LoadedCode() };
  const scope = { router, state, settings: callSettings(DEFAULT_CALL_SETTINGS, checked) };
  return { scope, events, features: new Features(router, events, checked.cacheLimits) };
}

/** Closes a core. By default its calls have their own `timeoutMs` to finish, or the usual one if that is endless. */
export function closeCore({ scope: { router, settings } }: Core, timeoutMs?: number): Promise<void> {
  const usual = settings.timeoutMs === Infinity ? DEFAULT_CALL_SETTINGS : settings;
  return router.shutdown.begin(timeoutMs ?? usual.timeoutMs);
}
