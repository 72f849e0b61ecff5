/** Doubles from `firstMs` up to `longestMs`, less up to half at random so that clients fall out of step. */
export function backoffMs(failures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** failures, longestMs) * (1 - Math.random() / 2);
}

const FIRST_REDIAL_MS = 25;
const LONGEST_REDIAL_MS = 400;

/** The pause before a node that has failed is dialled again. */
export function redialDelayMs(failures: number): number {
  return backoffMs(failures, FIRST_REDIAL_MS, LONGEST_REDIAL_MS);
}
