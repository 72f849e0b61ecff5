import type { SlotwiseError } from '../base/errors';
import { type CallSettings, callSettings, type ViewOptions } from '../base/options';
import type { Receiver } from '../routing/request';
import type { Router } from '../routing/router';
import type { Ledgers } from './ledger';

/** What a call is made with: the client's router and ledgers, and the settings of the client or view. */
export interface Scope {
  readonly router: Router;
  readonly ledgers: Ledgers;
  readonly settings: CallSettings;
}

export function withOptions({ router, ledgers, settings }: Scope, changes: ViewOptions): Scope {
  return { router, ledgers, settings: callSettings(settings, changes) };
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
