import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, kindsOf } from '../support/observe';
import { connect, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1, proxy: true, nodeTimeoutMs: 15_000 });
afterEach(() => cluster.shapeLink(cluster.nodes[0], {}));

const VALUE = 'x'.repeat(10_000);

/** A client on a link that carries 50 values a second, each way. */
async function onThinLink() {
  const redis = await connect(cluster);
  await redis.set('value', VALUE);
  await cluster.shapeLink(cluster.nodes[0], {
    uploadBytesPerSecond: 500_000,
    downloadBytesPerSecond: 500_000,
  });
  return redis;
}

/** Makes 750 calls, five times as fast as the link carries them. Gives their errors, or nothing for each success. */
async function overload(call: (i: number) => Promise<unknown>) {
  const results = [];
  for (let i = 0; i < 750; i++) {
    results.push(
      call(i).then(
        () => undefined,
        (error) => error,
      ),
    );
    if (i % 5 === 0) await sleep(20);
  }
  return Promise.all(results);
}

test('what cannot be answered in time is not sent, so calls go on succeeding', async () => {
  const redis = await onThinLink();
  const hasty = redis.with({ timeoutMs: 600 });
  const late = (await overload(() => hasty.get('value'))).slice(-250);
  expect(late.filter((error) => error === undefined).length).toBeGreaterThan(10);
  expect(late.find((error) => error?.outcome === 'not-applied')?.message).toMatch(/offered more than it can/);
  expect(await redis.with({ timeoutMs: 2000 }).get('value')).toBe(VALUE);
});

test('writes that are shed never run, and the others keep their order', async () => {
  const redis = await onThinLink();
  const hasty = redis.with({ timeoutMs: 600 });
  const errors = await overload((i) =>
    hasty.eval("redis.call('RPUSH', KEYS[1], ARGV[1])", 1, 'log', i, VALUE),
  );
  const log = (await redis.lrange('log', 0, -1)).map(Number);
  expect(log).toEqual(log.toSorted((a, b) => a - b));
  expect(log.filter((i) => errors[i]?.outcome === 'not-applied')).toEqual([]);
  expect([...errors.keys()].filter((i) => errors[i] === undefined && !log.includes(i))).toEqual([]);
  expect(errors.slice(-250).filter((error) => error === undefined).length).toBeGreaterThan(10);
});

test('so it is with callers who each wait for their call, and with deadlines that are signals', async () => {
  const redis = await onThinLink();
  for (let i = 0; i < 5; i++) await redis.get('value');
  const hasty = redis.with({ timeoutMs: 600 });
  const rounds = async () => {
    const served = [];
    for (let i = 0; i < 5; i++) served.push(await hasty.get('value').then(Boolean, () => false));
    return served.at(-1);
  };
  expect((await Promise.all(Array.from({ length: 150 }, rounds))).filter(Boolean).length).toBeGreaterThan(10);
  const late = (await overload(() => redis.with({ signal: AbortSignal.timeout(300) }).get('value'))).slice(
    -250,
  );
  expect(late.filter((error) => error === undefined).length).toBeGreaterThan(10);
});

test('an outage is not taken for an overload, which would shed the calls that waited it out', async () => {
  const redis = await connect(cluster);
  const { heal } = await cluster.partition(cluster.nodes[0], { from: 'clients' });
  const first = redis
    .with({ timeoutMs: 30 })
    .incr('outage')
    .catch(() => {});
  await first;
  await sleep(50);
  const waiting = Array.from({ length: 20 }, () => redis.with({ timeoutMs: 3000 }).incr('outage'));
  await sleep(1800).then(heal);
  expect((await Promise.all(waiting)).at(-1)).toBe(21);
});

test('a burst of reads that have all timed out does not hold up the next call', async () => {
  const redis = await onThinLink();
  const hasty = redis.with({ timeoutMs: 10 });
  const burst = await Promise.allSettled(Array.from({ length: 3000 }, () => hasty.get('value')));
  expect(burst.at(-1).status).toBe('rejected');
  expect(await redis.incr('after')).toBe(1);
  expect(redis.stats().queuedCommands).toBe(0);
});

test('a write behind such replies is not put in doubt to be rid of them', async () => {
  const redis = await onThinLink();
  const hasty = redis.with({ timeoutMs: 10 });
  const burst = Array.from({ length: 100 }, () => failureOf(hasty.mget('value', 'value')));
  expect(await redis.incr('behind')).toBe(1);
  expect(kindsOf(await Promise.all(burst))).toEqual(['TIMEOUT unknown']);
});
