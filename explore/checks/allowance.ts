import type { Plan } from '../plan';

/** How long a client may take over things, on a link with the plan's round trip. */
export interface Allowance {
  /** To answer a call that nothing stands in the way of. A first call dials, logs in and loads the map. */
  readonly callMs: number;
  /** To be back at work once a trouble has ended. */
  readonly recoveryMs: number;
  /** To stop serving from memory a value that has changed: if told of it, and if its node has fallen silent. */
  readonly invalidationMs: number;
  readonly staleMs: number;
  /** To settle a call after its deadline or its signal. */
  readonly lateMs: number;
}

export function allowanceFor({ roundTripMs }: Pick<Plan, 'roundTripMs'>): Allowance {
  return {
    callMs: 1200 + 8 * roundTripMs,
    recoveryMs: 2500 + 8 * roundTripMs,
    invalidationMs: 500 + 2 * roundTripMs,
    staleMs: 1200 + 4 * roundTripMs,
    lateMs: 400,
  };
}
