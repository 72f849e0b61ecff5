import { inspect } from 'node:util';
import { expect, vi } from 'vitest';
import { type BatchError, type Cluster, type ClusterEvents, SlotwiseError } from '../../src';

/** The error that a call rejects with, which must be a `SlotwiseError`. */
export async function failureOf(call: Promise<unknown>): Promise<BatchError> {
  const error = await call.then(
    (value) => `resolved to ${inspect(value)}`,
    (reason) => reason,
  );
  expect(error).toBeInstanceOf(SlotwiseError);
  return error;
}

/** All that a logger could print of a value. */
export const printed = (value: unknown) => inspect(value, { depth: 20, maxStringLength: null });

/** A list that fills with the client's events of one name. */
export function record<Name extends keyof ClusterEvents>(redis: Cluster<boolean, boolean>, name: Name) {
  const events: ClusterEvents[Name][0][] = [];
  redis.on(name, (...[event]) => events.push(event));
  return events;
}

export const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 10_000, interval: 5 });

/** Tells whether a call has settled, without waiting for it. */
export function watchSettling(call: Promise<unknown>): () => boolean {
  let settled = false;
  const note = () => {
    settled = true;
  };
  call.then(note, note);
  return () => settled;
}

/** The distinct kinds among some errors, each as `code outcome`. */
export const kindsOf = (errors: SlotwiseError[]) => [
  ...new Set(errors.map(({ code, outcome }) => `${code} ${outcome}`)),
];
