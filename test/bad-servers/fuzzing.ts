import fc from 'fast-check';
import { expect } from 'vitest';
import { CALLS } from './calls';
import type { Ending } from './capped-client';

/** `BAD_SERVERS_SEED=2 BAD_SERVERS_SCALE=20` searches further. */
const SEED = Number(process.env.BAD_SERVERS_SEED ?? 1);
const SCALE = Number(process.env.BAD_SERVERS_SCALE ?? 1);
const AT_ONCE = 25;

/** Cases spend their time waiting for a deadline, so they run side by side. */
export async function forSamples<T>(
  arbitrary: fc.Arbitrary<T>,
  count: number,
  check: (sample: T) => Promise<void>,
): Promise<void> {
  const samples = fc.sample(arbitrary, { seed: SEED, numRuns: count * SCALE, unbiased: true }).values();
  await Promise.all(
    Array.from({ length: AT_ONCE }, async () => {
      for (const sample of samples) await check(sample);
    }),
  );
}

/** A call ends with a result of the type that it promises, or with a `SlotwiseError` that is not a bug in disguise. */
export function expectSound(call: string, ending: Ending, story: string): void {
  const said = `${story} led to ${fc.stringify(ending)}`;
  expect(ending.foreign, said).toBeUndefined();
  if ('value' in ending) expect(CALLS[call].fits?.(ending.value) ?? true, said).toBe(true);
  else
    expect(ending.message, said).not.toMatch(
      /undefined|NaN|not a function|not iterable|Cannot read|must be of type/,
    );
}
