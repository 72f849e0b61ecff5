import { performance } from 'node:perf_hooks';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { numbered, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 2 });

afterEach(() => vi.useRealTimers());

const ALL = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'setImmediate', 'clearImmediate'];
const fake = () => vi.useFakeTimers({ toFake: [...ALL, 'Date', 'performance', 'hrtime', 'queueMicrotask'] });

test.for(['before it is loaded', 'before it is made', 'while it is in use'])(
  'the client keeps real time if timers are faked %s',
  async (when) => {
    vi.resetModules();
    if (when === 'before it is loaded') fake();
    const { Cluster } = await import('../../src');
    const { Cluster: Adapter } = await import('../../src/adapters/ioredis');
    if (when === 'before it is made') fake();
    const [redis, adapter] = [new Cluster(cluster.url), new Adapter(cluster.seeds)];
    onTestFinished(() => Promise.all([redis.close(), adapter.quit()]));
    if (when === 'while it is in use') {
      await redis.get('key');
      void redis.get('key');
      fake();
    }
    const keys = numbered(when, 10);
    const heard = new Promise((resolve) =>
      redis.subscribe(when, resolve).then(() => redis.publish(when, 'news')),
    );
    const calls = [
      heard,
      redis.mget(keys),
      adapter.get(when),
      redis.with({ cache: true }).get(when),
      redis.blpop(when, 0.05),
      redis.watch(when, (tx) => tx.multi().del(when).exec()),
      redis
        .with({ timeoutMs: 50 })
        .watch(when, () => new Promise(() => {}))
        .catch(({ code }) => code),
    ];
    expect(await Promise.all(calls)).toEqual([
      'news',
      keys.map(() => null),
      null,
      null,
      null,
      [0],
      'TIMEOUT',
    ]);

    const blocked = redis.blpop(when, 0.2);
    vi.advanceTimersByTime(3_600_000);
    expect([await blocked, vi.getTimerCount()]).toEqual([null, 0]);
    vi.useRealTimers();
    expect(await redis.mget(keys)).toHaveLength(10);
  },
);

test("deadlines pass if the clock of node:perf_hooks was stopped before the client loaded, as Sinon's is", async () => {
  vi.resetModules();
  Object.defineProperty(performance, 'now', { value: () => 0, configurable: true });
  const { Cluster } = await import('../../src').finally(() => delete performance.now);
  const redis = new Cluster(cluster.url);
  onTestFinished(() => redis.close());
  const endless = redis.with({ timeoutMs: 50 }).watch('key', () => new Promise(() => {}));
  await expect(endless).rejects.toMatchObject({ code: 'TIMEOUT' });
});
