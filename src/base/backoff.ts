/** Doubles from `firstMs` up to `longestMs`, less up to half at random so that clients fall out of step. */
export function backoffMs(failures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** failures, longestMs) * (1 - Math.random() / 2);
}
