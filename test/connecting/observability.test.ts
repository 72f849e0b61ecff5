import { AsyncLocalStorage } from 'node:async_hooks';
import { tracingChannel } from 'node:diagnostics_channel';
import { expect, onTestFinished, test, vi } from 'vitest';
import { keySlot, type TraceContext } from '../../src';
import type { TestCluster } from '../../src/testing';
import { failureOf, printed, record, until } from '../support/observe';
import { connect, holdSlotOf, open, shareCluster } from '../support/real-cluster';
import { serve } from './network';

let cluster: TestCluster;
shareCluster(
  (started) => {
    cluster = started;
  },
  { primaries: 2, replicas: 1 },
);

const channel = tracingChannel<unknown, TraceContext>('slotwise:command');

/** The contexts of the calls that have settled, each with the caller's store as `start` saw it. */
function trace(storage?: AsyncLocalStorage<string>) {
  const calls: (TraceContext & { caller?: string })[] = [];
  const ignore = () => {};
  const subscriber = {
    start: (context: TraceContext) => Object.assign(context, storage && { caller: storage.getStore() }),
    asyncEnd: (context: TraceContext) => calls.push(context),
    end: ignore,
    asyncStart: ignore,
    error: ignore,
  };
  channel.subscribe(subscriber);
  onTestFinished(() => void channel.unsubscribe(subscriber));
  return calls;
}

test('a migration shows in the events and in stats()', async () => {
  const redis = await connect(cluster);
  const [redirects, retries, maps] = [
    record(redis, 'redirect'),
    record(redis, 'retry'),
    record(redis, 'topology'),
  ];
  await redis.mset({ '{e}a': 1, '{e}b': 2 });
  const { slot, source, target, release } = await holdSlotOf(cluster, '{e}a', ['{e}a']);
  await redis.get('{e}a');
  expect(redirects).toEqual([
    { kind: 'ASK', command: 'GET', slot, from: source.address, to: target.address },
  ]);
  const straddling = redis.mget('{e}a', '{e}b');
  await until(() => retries.length > 0);
  await release();
  await straddling;
  // That may have got through by an ASK, which brings no new map.
  await redis.get('{e}b');
  await until(() => maps.length > 0);
  expect(retries[0]).toMatchObject({ reason: 'TRYAGAIN', command: 'MGET' });
  expect(maps[0]?.primaries).toEqual([source.address, target.address].sort());
  const count = (kind: string) => redirects.filter((event) => event.kind === kind).length;
  expect(redis.stats()).toMatchObject({
    ask: count('ASK'),
    moved: count('MOVED'),
    retries: retries.length,
    errors: 0,
  });
});

test('a node goes down and comes up once each', async () => {
  const server = await serve();
  const redis = open(server.url);
  const [ups, downs] = [record(redis, 'nodeUp'), record(redis, 'nodeDown')];
  await redis.ping();
  await server.kill();
  await failureOf(redis.with({ timeoutMs: 300 }).get('k'));
  expect(redis.stats().nodes[server.address]?.connected).toBe(false);
  await server.restart();
  await redis.get('k');
  await redis.close();
  expect(ups).toEqual([{ node: server.address }, { node: server.address }]);
  expect(downs).toMatchObject([{ node: server.address, error: { code: 'CONNECTION_LOST' } }]);
});

test('a replica comes up once, though it has two connections', async () => {
  const redis = open(cluster.url);
  const ups = record(redis, 'nodeUp');
  await redis.with({ readFrom: 'replica' }).mget('a', 'b');
  await Promise.all((await redis.nodes()).map((node) => node.call('PING')));
  expect(ups.map(({ node }) => node).sort()).toEqual(cluster.seeds.sort());
});

test('stats() is a snapshot of plain data, with the backlog, by node', async () => {
  const redis = await connect(cluster);
  const { address } = await cluster.ownerOf('counted');
  const before = redis.stats();
  const calls = Promise.allSettled([redis.set('counted', 'text'), redis.incr('counted')]);
  expect(redis.stats().nodes[address]).toMatchObject({ queuedCommands: 2, connected: true });
  await calls;
  const after = redis.stats();
  expect(after).toMatchObject({
    commands: before.commands + 2,
    errors: 1,
    queuedCommands: 0,
    queuedBytes: 0,
  });
  expect([before.nodes[address]?.errors, after.nodes[address]?.errors]).toEqual([0, 1]);
  expect(JSON.parse(JSON.stringify(after))).toStrictEqual(after);
});

test('traces each call once, with no key or argument', async () => {
  const redis = await connect(cluster, { keyPrefix: 'app:' });
  const calls = trace();
  await redis.set('private', 'private');
  await redis.mget('a', 'b');
  await redis.pipeline().get('a').get('b').exec();
  await redis.multi().get('a').exec();
  await redis.defineScript('return 1')(['a'], ['private']);
  await redis.watch('a', () => {});
  const error = await failureOf(redis.incr('private'));
  const place = { slot: keySlot('app:private'), node: (await cluster.ownerOf('app:private')).address };
  expect(calls).toMatchObject([
    { command: 'SET', ...place, result: 'OK' },
    { command: 'MGET' },
    { command: 'pipeline', size: 2 },
    { command: 'multi', size: 1 },
    { command: 'EVAL' },
    { command: 'watch' },
    { command: 'INCR', ...place, error },
  ]);
  expect(printed(calls)).not.toContain('private');
});

test('a bad argument still rejects, and is traced as an error', async () => {
  const redis = open(cluster.url);
  const calls = trace();
  const bad = [undefined, Number.NaN, Symbol('key'), Object.create(null)] as never[];
  for (const value of bad) {
    expect((await failureOf(redis.get(value))).code).toBe('INVALID_ARGUMENT');
    expect((await failureOf(redis.call('OBJECT', value))).code).toBe('INVALID_ARGUMENT');
  }
  expect(calls.filter(({ error }) => error)).toHaveLength(8);
});

test("concurrent calls each start in their own caller's context", async () => {
  const redis = open(cluster.url);
  const storage = new AsyncLocalStorage<string>();
  const calls = trace(storage);
  await Promise.all([
    storage.run('one', () => redis.get('a')),
    storage.run('two', () => redis.pipeline().get('a').exec()),
  ]);
  expect(calls.map(({ command, caller }) => `${command} ${caller}`).sort()).toEqual([
    'GET one',
    'pipeline two',
  ]);
});

test('with nobody listening, the channel is not entered', async () => {
  const redis = open(cluster.url);
  const entered = vi.spyOn(Object.getPrototypeOf(channel), 'tracePromise');
  onTestFinished(() => entered.mockRestore());
  await Promise.all([redis.get('a'), redis.pipeline().get('a').exec()]);
  expect(entered).not.toHaveBeenCalled();
  trace();
  await redis.get('a');
  expect(entered).toHaveBeenCalledOnce();
});
