import { type CallSettings, callSettings, DEFAULT_CALL_SETTINGS } from '../../base/options';
import { now } from '../../base/timers';
import { type CommandSpec, lookup } from '../../commands';
import { Frame } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { Request, type RequestHooks } from '../../routing/request';
import { ANY_ORDER } from '../../routing/route';
import type { Router } from '../../routing/router';
import { Deferred } from '../context';
import type { Ledger } from './ledger';

/** `close` waits for a deletion, so it is given up soon. A ledger that is left expires by itself. */
const DELETION = callSettings(DEFAULT_CALL_SETTINGS, { timeoutMs: 1000, failFast: true });
const RETRY_MS = 1000;

/** Deletes the ledgers that are of no more use. */
export class Sweeper {
  /** Each with the time before which it is not tried again. */
  private readonly due = new Map<Ledger, number>();

  constructor(private readonly router: Router) {}

  add(ledger: Ledger): void {
    if (!ledger.isSwept) this.due.set(ledger, 0);
    ledger.isSwept = true;
  }

  sweep(): void {
    const { due, router } = this;
    const time = now();
    for (const [ledger, dueAt] of due) {
      if (dueAt > time && !router.shutdown.begun) continue;
      due.delete(ledger);
      sendToLedger(router, DELETION, ledger, new Frame('PEXPIRE', [ledger.name, '0'])).catch(() => {
        if (now() < ledger.safeUntil) due.set(ledger, now() + RETRY_MS);
      });
    }
  }
}

/** The spec for one of the client's own commands, which does no harm if it is repeated. */
export function ownSpec(word: string): CommandSpec {
  return { ...(lookup(word) as CommandSpec), retryable: true, fanOut: undefined };
}

/** It keeps no order, since the slot's other requests may be waiting for its answer. */
export function sendToLedger(
  router: Router,
  settings: CallSettings,
  { name, slot }: Ledger,
  frame: Frame,
  hooks?: RequestHooks,
): Promise<RawReply> {
  const deferred = new Deferred<RawReply>();
  const request = new Request(ownSpec(frame.word), slot, name, frame, settings, deferred, 0);
  request.route = ANY_ORDER;
  request.hooks = hooks;
  router.submit(request);
  return deferred.promise;
}
