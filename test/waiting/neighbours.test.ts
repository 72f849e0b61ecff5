import { describe, expect, onTestFinished, test } from 'vitest';
import { Cluster } from '../../src';
import type { TestCluster } from '../../src/testing';
import { untilBlockedOn } from '../operations/leases';
import { failureOf, record, until, watchSettling } from '../support/observe';
import { connect, endsOfAMove, holdSlotOf, infoCount, numbered, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), {
  primaries: 2,
  nodeTimeoutMs: 600_000,
  config: { 'lua-time-limit': 20 },
});

async function freeze(node) {
  await cluster.freeze(node);
  onTestFinished(() => cluster.thaw(node));
}

describe('a primary that is busy with a script', () => {
  /** Makes the node busy that the client sends calls without keys to, and gives a key of the other. */
  async function makeBusy(redis) {
    const before = await Promise.all(cluster.nodes.map((node) => infoCount(node, 'cmdstat_echo:calls=')));
    await redis.echo('which');
    const isFirst = (await infoCount(cluster.nodes[0], 'cmdstat_echo:calls=')) > before[0];
    const busy = cluster.nodes[isFirst ? 0 : 1];
    const healthyKey = (await cluster.ownerOf('a')) === busy ? 'b' : 'a';
    const other = await connect(cluster, { timeoutMs: 60_000 });
    const spinning = other.eval('while true do end', 1, healthyKey === 'a' ? 'b' : 'a').catch(() => {});
    onTestFinished(() => busy.call('SCRIPT', 'KILL').then(() => spinning));
    await until(() =>
      busy.call('PING').then(
        () => false,
        () => true,
      ),
    );
    return healthyKey;
  }

  test('delays no other call while an unknown command is looked up', async () => {
    const redis = await connect(cluster);
    const key = await makeBusy(redis);
    const unknown = failureOf(redis.call('NO.SUCH', key === 'a' ? 'b' : 'a'));
    expect(await redis.with({ timeoutMs: 500 }).set(key, 1)).toBe('OK');
    expect(await failureOf(redis.with({ timeoutMs: 500 }).call('NOR.THIS', key))).toMatchObject({
      code: 'ERR',
    });
    await unknown;
  });

  test('does not keep a first subscription', async () => {
    const redis = await connect(cluster, { timeoutMs: 3000 });
    await makeBusy(redis);
    const heard = [];
    await redis.subscribe('news', (text) => heard.push(text));
    await redis.publish('news', 'first');
    await until(() => heard.length > 0);
  });

  test('does not keep the publishing', async () => {
    const redis = await connect(cluster, { timeoutMs: 3000 });
    await makeBusy(redis);
    expect(await Promise.all(numbered('news', 5).map((text) => redis.publish('news', text)))).toHaveLength(5);
  });
});

test("a migration's frozen target holds up only the keys that have moved, and in their order", async () => {
  const redis = await connect(cluster, { timeoutMs: 30_000 });
  const [moved, left] = numbered('{frozen}', 2);
  await redis.mset(moved, 0, left, 'here');
  const { target } = await holdSlotOf(cluster, moved, [moved]);
  await freeze(target);
  const stuck = [redis.incr(moved)];
  for (let i = 0; i < 5; i++) {
    expect(await redis.with({ timeoutMs: 5000 }).get(left)).toBe('here');
    stuck.push(redis.incr(moved));
  }
  await cluster.thaw(target);
  expect(await Promise.all(stuck)).toEqual([1, 2, 3, 4, 5, 6]);
});

describe('over the output buffer limit', () => {
  async function limitOutput() {
    const set = (limit) =>
      Promise.all(
        cluster.nodes.map((node) => node.call('CONFIG', 'SET', 'client-output-buffer-limit', limit)),
      );
    await set('normal 4mb 0 0');
    // Valkey 9 sends long strings without copying them, and those escape the limit. Other servers lack the setting.
    await Promise.allSettled(
      cluster.nodes.map((node) => node.call('CONFIG', 'SET', 'min-string-size-avoid-copy-reply', 0)),
    );
    onTestFinished(() => set('normal 0 0 0'));
  }

  async function fill(redis, keys) {
    for (const key of keys) await redis.setrange(key, 1_000_000, 'x');
  }

  test("a reply fails with the likely cause, and costs the others' connection once", async () => {
    const redis = await connect(cluster);
    const keys = numbered('{large}', 20);
    await fill(redis, keys);
    await limitOutput();
    const { connects } = redis.stats();
    const reads = numbered('{large}:small', 50).map((key) => redis.get(key));
    const failure = failureOf(redis.mget(keys));
    const hasFailed = watchSettling(failure);
    expect(await Promise.all(reads)).toEqual(reads.map(() => null));
    await until(() => redis.stats().connects > connects);
    while (!hasFailed()) await redis.incr('{large}:beside');
    expect((await failure).message).toContain('client-output-buffer-limit');
    expect(redis.stats().connects).toBe(connects + 1);
  });

  test('while it is tried alone, its slot is served and its keys wait', async () => {
    const redis = await connect(cluster);
    await redis.setrange('{alone}', 6_000_000, 'x');
    await limitOutput();
    const retries = record(redis, 'retry');
    const failure = failureOf(redis.get('{alone}'));
    const hasFailed = watchSettling(failure);
    await new Promise((resolve) => redis.on('retry', () => retries.length === 2 && resolve()));
    const isDeleted = watchSettling(redis.del('{alone}'));
    expect([await redis.incr('{alone}:beside'), hasFailed(), isDeleted()]).toEqual([1, false, false]);
    expect(await failure).toMatchObject({ code: 'CONNECTION_LOST' });
    await until(isDeleted);
  });

  test('a reply on a leased connection fails with the likely cause too', async () => {
    const redis = await connect(cluster);
    const keys = numbered('{leased}', 20);
    await fill(redis, keys);
    for (const _ of keys) await redis.xadd('{leased}', '*', 'field', 'x'.repeat(1_000_000));
    await limitOutput();
    const blocking = await failureOf(redis.xread('BLOCK', 0, 'STREAMS', '{leased}', '0'));
    const [{ reason }] = await redis.pipeline().mget(keys).wait(0, 0).settle();
    for (const { message } of [blocking, reason]) expect(message).toContain('client-output-buffer-limit');
  });

  test('replies that are too large only together are fetched apart', async () => {
    const redis = await connect(cluster);
    const keys = numbered('{each}', 40);
    await fill(redis, keys);
    await limitOutput();
    const values = await Promise.all(keys.map((key) => redis.get(key)));
    expect(values.map(({ length }) => length)).toEqual(keys.map(() => 1_000_001));
  });
});

describe('a pipeline of several stages', () => {
  test('has one deadline', async () => {
    const redis = await connect(cluster);
    const { source } = await endsOfAMove(cluster, 'a');
    await freeze(source);
    const pipeline = redis.with({ timeoutMs: 300 }).pipeline();
    for (let i = 0; i < 4; i++) pipeline.get('a').dbsize();
    const [, ...later] = await pipeline.incr('b').settle();
    expect(later.map(({ reason }) => reason.code)).toEqual(later.map(() => 'TIMEOUT'));
    expect(later.at(-1).reason.outcome).toBe('not-applied');
  });

  test("adds a blocking command's own wait to it", async () => {
    const redis = await connect(cluster);
    const pipeline = redis.with({ timeoutMs: 1000 }).pipeline();
    expect(await pipeline.set('k', 1).blpop('none', 1.2).get('k').exec()).toEqual(['OK', null, '1']);
  });

  test.for([
    ['a whole-cluster command', (pipeline) => pipeline.dbsize().set('ordered', 'first')],
    ['wait', (pipeline) => pipeline.set('ordered', 'first').wait(0, 10)],
  ])('with %s is not overtaken by a later call', async ([, build]) => {
    const redis = await connect(cluster);
    await Promise.all([build(redis.pipeline()).exec(), redis.set('ordered', 'second')]);
    expect(await redis.get('ordered')).toBe('second');
  });

  test('does not keep from its blocking command the push that it waits for', async () => {
    const redis = await connect(cluster);
    const popped = redis.pipeline().blpop('jobs', 0).llen('jobs').exec();
    await redis.rpush('jobs', 'job');
    expect(await popped).toEqual([['jobs', 'job'], 0]);
  });

  test('that ends in an endless wait does not hold up close', async () => {
    const redis = await connect(cluster, { timeoutMs: Infinity });
    const results = redis.pipeline().set('waited', 1).wait(1, 0).settle();
    await redis.close({ timeoutMs: 3_600_000 });
    expect(await results).toMatchObject([{ value: 'OK' }, { reason: { code: 'CLOSED' } }]);
  });

  test('that ends in a wait which can be met runs whole before close, also on a new client', async () => {
    const redis = new Cluster(cluster.url);
    const results = redis.pipeline().set('a', 1).set('b', 1).wait(0, 0).exec();
    await redis.close();
    expect(await results).toEqual(['OK', 'OK', 0]);
  });
});

test.for([
  ['blpop', (redis) => redis.blpop('idle', 0)],
  ['xread', (redis) => redis.xread('BLOCK', 0, 'STREAMS', 'idle', '$')],
])('an aborted %s leaves its connection for the next', async ([, block]) => {
  const redis = await connect(cluster, { pool: { max: 1 } });
  const node = await cluster.ownerOf('idle');
  const before = await infoCount(node, 'total_connections_received:');
  for (let i = 0; i < 20; i++) {
    const abort = new AbortController();
    const call = failureOf(block(redis.with({ signal: abort.signal })));
    await (i % 2 === 0 ? untilBlockedOn(node) : undefined);
    abort.abort();
    expect(await call).toMatchObject({ code: 'ABORTED' });
    await untilBlockedOn(node, 0);
  }
  expect(await infoCount(node, 'total_connections_received:')).toBe(before + 1);
});

test('a blpop that is aborted while its connection is dialled leaves it for the next', async () => {
  const redis = await connect(cluster, { pool: { max: 1 } });
  await redis.get('idle');
  const node = await cluster.ownerOf('idle');
  const before = await infoCount(node, 'total_connections_received:');
  const abort = new AbortController();
  const call = failureOf(redis.with({ signal: abort.signal }).blpop('idle', 0));
  abort.abort();
  expect(await call).toMatchObject({ code: 'ABORTED' });
  await redis.blpop('idle', 0.01);
  expect(await infoCount(node, 'total_connections_received:')).toBe(before + 1);
});

test('an aborted wait leaves its connection for the next', async () => {
  const redis = await connect(cluster, { pool: { max: 1 } });
  await redis.get('idle');
  const node = await cluster.ownerOf('idle');
  const before = await infoCount(node, 'total_connections_received:');
  const abort = new AbortController();
  const results = redis.with({ signal: abort.signal }).pipeline().del('idle').wait(1, 0).settle();
  await untilBlockedOn(node);
  abort.abort();
  expect(await results).toMatchObject([{ value: 0 }, { reason: { code: 'ABORTED' } }]);
  await redis.blpop('idle', 0.01);
  expect(await infoCount(node, 'total_connections_received:')).toBe(before + 1);
});

test('a call that waits for a lease follows its slot', async () => {
  const redis = await connect(cluster, { pool: { max: 1 } });
  const { slot, source, target } = await endsOfAMove(cluster, '{a}:watched');
  const keys = numbered('blocker', 20);
  const owners = await Promise.all(keys.map((key) => cluster.ownerOf(key)));
  redis.blpop(keys[owners.indexOf(source)], 0).catch(() => {});
  await untilBlockedOn(source);
  const watched = redis.watch('{a}:watched', (tx) => tx.multi().incr('{a}:watched').exec());
  await cluster.moveSlots([slot], target);
  onTestFinished(() => cluster.moveSlots([slot], source));
  expect(await watched).toEqual([1]);
});

test('the backlog counts a reply that is still owed after its caller has gone', async () => {
  const redis = await connect(cluster);
  const { source } = await endsOfAMove(cluster, 'a');
  await freeze(source);
  await failureOf(redis.with({ timeoutMs: 50 }).get('a'));
  expect(redis.stats().queuedCommands).toBe(1);
  await cluster.thaw(source);
  await until(() => redis.stats().queuedCommands === 0);
});
