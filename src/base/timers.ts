import { AsyncResource } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import timers from 'node:timers';

// The client's clock and timers. They are taken as the module loads, so that a test's fake ones do not stop it.

/** A longer delay makes a timer fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

const root = new AsyncResource('slotwise');
const realSetTimeout = real(timers, 'setTimeout');
const realSetInterval = real(timers, 'setInterval');

export const clearTimeout = real(timers, 'clearTimeout');
export const clearInterval = real(timers, 'clearInterval');
export const setImmediate = real(timers, 'setImmediate');
export const nextTick = real(process, 'nextTick');
export const queueMicrotask = real(globalThis, 'queueMicrotask');

/** The fakes of Jest, Vitest and Sinon may be in place already. Each has a `clock`, which keeps the original. */
function real<Owner, Name extends keyof Owner & string>(owner: Owner, name: Name): Owner[Name] {
  const { clock } = owner[name] as { clock?: Record<string, Owner[Name]> };
  return clock?.[`_${name}`] ?? owner[name];
}

/** Milliseconds on a monotonic clock. Sinon's fake is set on the object, and leaves its prototype alone. */
export const preciseNow: () => number = Object.getPrototypeOf(performance).now.bind(performance);

/** The same, rounded up so that no deadline comes early. */
export function now(): number {
  return Math.ceil(preciseNow());
}

/**
 * Runs outside the caller's async context. A socket, a timer or a promise holds on to the context that it is made
 * in, and runs its callbacks there, so whatever outlives a call is made in this way.
 */
export function detached<T>(run: () => T): T {
  return root.runInAsyncScope(run);
}

export function setTimeout(callback: () => void, delayMs = 0): NodeJS.Timeout {
  return detached(() => realSetTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS)));
}

export function setInterval(callback: () => void, intervalMs: number): NodeJS.Timeout {
  return detached(() => realSetInterval(callback, intervalMs));
}

/** It does not keep the process alive: an open client does that. */
export function sleep(delayMs: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, delayMs).unref());
}
