import { Deadline } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import { type CallSettings, callSettings, type SettingChanges } from '../base/options';
import { now } from '../base/timers';
import type { Receiver } from '../routing/request';
import type { Router } from '../routing/router';
import type { Catalog } from './catalog';
import type { Channels } from './exactly-once/channels';
import type { ScriptRegistry } from './scripts/registry';

/** What a client has learned or set up, which all its views share. */
export interface ClientState {
  readonly catalog: Catalog;
  readonly channels: Channels;
  readonly scripts: ScriptRegistry;
}

/** What a call is made with: the client's router and state, and the settings of the client or view. */
export interface CallContext {
  readonly router: Router;
  readonly state: ClientState;
  readonly settings: CallSettings;
}

export function withOptions({ router, state, settings }: CallContext, changes: SettingChanges): CallContext {
  return { router, state, settings: callSettings(settings, changes) };
}

export function withoutSignal({ router, state, settings }: CallContext): CallContext {
  return { router, state, settings: callSettings({ ...settings, signal: undefined }, {}) };
}

/** The context for the steps of one call, which then share a deadline: by default, `timeoutMs` from now. */
export function withDeadline(
  { router, state, settings }: CallContext,
  durationMs = settings.timeoutMs,
): CallContext & { readonly deadline: Deadline } {
  const deadline = new Deadline(now() + durationMs, settings.deadline);
  return { router, state, settings: callSettings(settings, { deadline }), deadline };
}

/** Resolves once the slot map is loaded. */
export function mapLoaded({ router, settings }: CallContext, command: string): Promise<unknown> {
  const deferred = new Deferred();
  router.waitForMap(command, settings, deferred);
  return deferred.promise;
}

/** A receiver that settles a promise. */
export class Deferred<T = unknown> implements Receiver {
  declare resolve: (value: unknown) => void;
  declare reject: (error: SlotwiseError) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve as (value: unknown) => void;
    this.reject = reject;
  });
}

/** Passes on what a call of several steps comes to. */
export function forward(result: Promise<unknown>, receiver: Receiver, index: number): void {
  result.then(
    (value) => receiver.resolve(value, index),
    (error: SlotwiseError) => receiver.reject(error, index),
  );
}
