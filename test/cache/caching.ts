import { expect } from 'vitest';
import type { Cluster } from '../../src';
import { until } from '../support/observe';

type Client = Cluster<boolean, boolean>;

/** Whether a read is served from memory. That is decided as it is called. */
export function isHit(redis: Client, read: () => Promise<unknown>): boolean {
  const { hits, misses } = redis.stats().cache;
  read().catch(() => {});
  const after = redis.stats().cache;
  return after.hits > hits && after.misses === misses;
}

/** Repeats a read until it is served from memory, and gives its reply. */
export async function warm<T>(redis: Client, read: () => Promise<T>): Promise<T> {
  let reply: T;
  await until(async () => {
    reply = await read();
    return isHit(redis, read);
  });
  return reply;
}

/** The wait is far shorter than the age at which an entry would go by itself. */
export const eventually = (read: () => unknown) => expect.poll(read, { timeout: 10_000, interval: 5 });
