import type { TestNode } from '../../src/testing';
import { until } from '../support/observe';

export const promotionOf = (replica: TestNode) =>
  until(async () => (await replica.call('ROLE'))[0] === 'master');

/** The time that a condition takes to come true. */
export async function timeUntil(condition: () => unknown): Promise<number> {
  const start = performance.now();
  await until(condition);
  return performance.now() - start;
}
