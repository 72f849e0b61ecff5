import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import type { View } from '../../src';
import type { TestCluster } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import { connect, numbered, resetCounts, shareCluster, timesRun } from '../support/real-cluster';
import { ledgerOf, ledgersOn, onEveryPrimary, upTo } from './ledgers';
import { connectTapped } from './wire';

let cluster: TestCluster;
shareCluster((started) => {
  cluster = started;
});
beforeEach(() => onEveryPrimary(cluster, 'FLUSHALL'));

const BYTES = Buffer.from(Array.from({ length: 256 }, (_, i) => i));

/** Run in order. `$name` is a key, and `BYTES` every byte. */
const WRITES = `
  SET $s one; SET $s two NX; SET $s BYTES GET; APPEND $s BYTES; SETRANGE $s 3 é; GETEX $s PX 90000; GETDEL $s
  GETDEL $s; SETNX $s +OK; GETSET $s -ERR; GETSET $s 12; INCRBYFLOAT $s 0.1; INCR $s; LPUSH $s x; SET $s x EX 0
  SETBIT $bits 7 1; BITFIELD $bits INCRBY u53 0 9007199254740990 OVERFLOW FAIL INCRBY u2 60 9; BITOP NOT $not $bits
  DECRBY $n 9007199254740991; DECR $n; DECRBY $n 2; SET $n 9223372036854775806; INCR $n; INCR $n
  HSET $h a 1 BYTES BYTES; HINCRBY $h a 9007199254740992; HINCRBY $h BYTES 1; HINCRBYFLOAT $h f 1e-3; HDEL $h a z
  RPUSH $l c BYTES a b d; LPOP $l 2; LPOP $none 2; LSET $l 9 x; LMOVE $l $m LEFT RIGHT; SORT $l ALPHA STORE $sorted
  SADD $set BYTES; SPOP $set 5; SPOP $set 5; SPOP $set; ZADD $z 1.5 a inf b 3 c; ZADD $z XX INCR 1 absent
  ZINCRBY $z 0.25 a; ZUNIONSTORE $u 1 $z; ZPOPMAX $z 2; GEOADD $g 13.3 38.1 a; GEORADIUS $g 13 38 99 km WITHHASH WITHDIST
  XADD $x 1-1 f BYTES; XADD $x 1-1 f v; XGROUP CREATE $x g 0; XGROUP CREATE $x g 0; XREADGROUP GROUP g c STREAMS $x >
  XREADGROUP GROUP g c STREAMS $x >; XDEL $x 1-1; XREADGROUP GROUP g c STREAMS $x 0; XACK $x g 1-1; PFADD $p a b
  RENAME $none $s; RENAME $m $r; COPY $r $c; EXPIRE $c 100; PERSIST $c; MSETNX $a 1 $b 2; MSET $a 3 $b 4; DEL $a $b $none`
  .trim()
  .split(/\s*[;\n]\s*/);

/** Issues all of `WRITES` at once. Gives each one's reply, or what a caller would act on in its error. */
async function runWrites(redis: View<boolean, boolean>) {
  const calls = WRITES.map(async (line) => {
    const [name = '', ...words] = line.split(' ');
    const args = words.map((word) => (word === 'BYTES' ? BYTES : word.replace('$', '{tag}')));
    return [
      line,
      await redis.call(name, ...args).catch(({ code, outcome, value }) => ({ code, outcome, value })),
    ];
  });
  return Promise.all(calls);
}

describe('replies', () => {
  test.each([{}, { buffers: true, bigints: true }])(
    'equal those of plain writes, with %j',
    async (options) => {
      const { redis, losing } = await connectTapped(cluster, options);
      const plain = await runWrites(redis.with({ exactlyOnce: false }));
      await redis.flushall();
      expect(await runWrites(redis)).toEqual(plain);

      await redis.flushall();
      await redis.del('{tag}');
      expect(await losing('replies', '{tag}', () => runWrites(redis)), 'replayed').toEqual(plain);
    },
  );

  test('keep the nulls of a script when they are replayed', async () => {
    const { redis, losing } = await connectTapped(cluster);
    const script = redis.defineScript(
      "redis.call('INCR', KEYS[1]) return cjson.decode('[null, 1, [null, 2]]')",
    );
    expect(await script(['{tag}'])).toEqual([null, 1, [null, 2]]);
    expect(await losing('replies', '{tag}', () => script(['{tag}']))).toEqual([null, 1, [null, 2]]);
  });

  test('are shaped by the typed methods', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    const wide = redis.with({ bigints: true });
    expect(await wide.incr('n')).toBe(1n);
    expect(await wide.incrby('n', 2n ** 53n)).toBe(2n ** 53n + 1n);
    const error = await failureOf(redis.incrby('n', 2));
    expect(error).toMatchObject({ code: 'INTEGER_RANGE', outcome: 'applied', value: 2n ** 53n + 3n });
  });

  test('may be large, and keys may be any bytes', async () => {
    const redis = await connect(cluster, { exactlyOnce: true, buffers: true });
    const value = Buffer.alloc(2 << 20, BYTES);
    for (const key of [BYTES, '', 'foo{}{bar}']) {
      await redis.set(key, value);
      expect(value.equals((await redis.getdel(key)) as Buffer)).toBe(true);
    }
  });

  test('say that a write with too few arguments did not run', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    expect(await failureOf(redis.call('SET', 'key'))).toMatchObject({ code: 'ERR', outcome: 'not-applied' });
  });
});

describe('batches', () => {
  const keys = [...numbered('apart', 50), ...numbered('{together}', 5)];

  test.each([{}, { ttlMs: 500_000 }])('mset with %j and del work across slots', async (options) => {
    const redis = await connect(cluster, { exactlyOnce: true });
    expect(await redis.mset(new Map(keys.map((key) => [key, key])), options)).toBe('OK');
    expect(await redis.mget(keys)).toEqual(keys);
    const expiries = await Promise.all(keys.map((key) => redis.pttl(key)));
    expect(expiries.filter((ms) => ms > 400_000)).toEqual(options.ttlMs ? expiries : []);
    expect(await redis.del([...keys, 'absent'])).toBe(keys.length);
  });

  test('a pipeline keeps its order, and fails only the command that is wrong', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    const pipeline = redis.pipeline().incr('{p}a').get('{p}a').del('{p}a', '{p}b').incr('{p}a').lpop('{p}a');
    const error = await failureOf(pipeline.incr('other').exec());
    expect(error).toMatchObject({ code: 'WRONGTYPE', outcome: 'partial', failures: [{ index: 4 }] });
    expect(error.results).toEqual([1, '1', 1, 1, undefined, 1]);
  });
});

describe('what is refused', () => {
  test.each([
    ['BLPOP', 'key', 1],
    ['XREADGROUP', 'GROUP', 'g', 'c', 'BLOCK', 1, 'STREAMS', 'key', '>'],
    ['EVAL', 'return 1', 1, 'key'],
    ['evalsha', 'f'.repeat(40), 1, 'key'],
    ['FCALL', 'name', 1, 'key'],
    ['BITFIELD', 'key', 'INCRBY', 'i64', 0, 1],
    ['BITFIELD', 'key', 'INCRBY', Buffer.from('u54'), 0, 1],
    ['BITFIELD', 'key', 'INCRBY', new TextEncoder().encode('u63'), 0, 1],
    ['RPUSH', 'key', ...numbered('item', 7900)],
  ])('%s is refused unsent, with the way out (%#)', async (name, ...args) => {
    const redis = await connect(cluster, { exactlyOnce: true });
    const error = await failureOf(redis.call(name, ...args));
    expect(error).toMatchObject({ code: 'UNSUPPORTED', outcome: 'not-applied' });
    expect(error.message).toContain('with({ exactlyOnce: false })');
    expect(await redis.dbsize()).toBe(0);
  });

  test('a refusal keeps the whole batch from being sent', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    const errors = [
      await failureOf(redis.pipeline().incr('first').blpop('key', 1).exec()),
      await failureOf(redis.mset(['first', ...numbered('{big}', 3951)].flatMap((key) => [key, 'value']))),
    ];
    expect(errors.map(({ code }) => code)).toEqual(['UNSUPPORTED', 'UNSUPPORTED']);
    expect(await redis.dbsize()).toBe(0);
  });

  test('7,900 arguments are taken', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    expect(await redis.rpush('list', numbered('item', 7899))).toBe(7899);
    expect(await redis.del(numbered('{list}', 7900))).toBe(0);
  });
});

describe('ledgers', () => {
  test('reads need none', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    await redis.pipeline().get('a').mget('b', 'c').exists('d').exec();
    expect(await redis.dbsize()).toBe(0);
  });

  test('a client has one on each primary, which dbsize counts and keys hides, and none after close', async () => {
    const [one, other] = [await connect(cluster), await connect(cluster, { exactlyOnce: true })];
    await Promise.all(numbered('spread', 2000).map((key) => other.del(key)));
    await one.with({ exactlyOnce: true }).incr('slot');
    expect(await one.dbsize()).toBe(5);
    expect(await one.keys('*')).toEqual(['slot']);
    expect(await one.with({ buffers: true }).keys('*')).toEqual([Buffer.from('slot')]);
    await Promise.all([one.close(), other.close()]);
    expect(await ledgersOn(...cluster.nodes)).toEqual([]);
  });

  test('receipts are dropped once their calls have settled', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    for (const burst of [50, 5000]) {
      await Promise.all(Array.from({ length: burst }, () => redis.incr('n')));
      await redis.incr('n');
      const { node, name } = await ledgerOf(cluster, 'n');
      expect(await node.call('HLEN', name)).toBe(3);
    }
  });

  test('each write renews the expiry, which outlasts the longest deadline so far', async () => {
    const redis = await connect(cluster, { exactlyOnce: true, timeoutMs: 200_000 });
    await redis.incr('n');
    const { node, name } = await ledgerOf(cluster, 'n');
    await node.call('PEXPIRE', name, 100_000);
    await redis.with({ timeoutMs: 10_000 }).incr('n');
    expect(await node.call('PTTL', name)).toBeGreaterThan(200_000);
  });

  test('a write takes a new one if the old might expire before its deadline', async () => {
    const redis = await connect(cluster, { exactlyOnce: true, timeoutMs: 10_000 });
    await redis.incr('n');
    const { node, name } = await ledgerOf(cluster, 'n');
    expect(await redis.with({ timeoutMs: 600_000 }).incr('n')).toBe(2);
    await until(async () => (await node.call('EXISTS', name)) === 0);
    expect(await node.call('PTTL', (await ledgerOf(cluster, 'n')).name)).toBeGreaterThan(600_000);
  });

  test('one expires even if calls have no deadline', async () => {
    await (await connect(cluster, { exactlyOnce: true, timeoutMs: Infinity })).incr('n');
    const { node, name } = await ledgerOf(cluster, 'n');
    expect(await node.call('PTTL', name)).toBeGreaterThan(0);
  });

  test('the writes of one tick share a script, of at most 128, which is sent whole only once', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    await redis.mset({ a: 1, b: 1, c: 1 });
    await resetCounts(cluster);
    await Promise.all(numbered('spread', 60).map((key) => redis.incr(key)));
    await Promise.all(numbered('{n}', 300).map((key) => redis.incr(key)));
    expect([await timesRun(cluster.nodes, 'evalsha'), await timesRun(cluster.nodes, 'eval')]).toEqual([6, 0]);
  });
});

describe('the writes of one group', () => {
  test('may be on one key, with reads among them, or be transactions on the same keys', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    await redis.del('{n}');
    await resetCounts(cluster);
    const alternating = await Promise.all(upTo(20).flatMap(() => [redis.incr('n'), redis.get('n')]));
    expect(alternating).toEqual(upTo(20).flatMap((count) => [count, String(count)]));
    const both = await Promise.all(upTo(20).map(() => redis.multi().incr('{n}a').decr('{n}b').exec()));
    expect(both).toEqual(upTo(20).map((count) => [count, -count]));
    expect(await timesRun(cluster.nodes, 'evalsha')).toBe(2);
  });

  test('may have more keys than Lua can pass at once', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    const entries = new Map(numbered('{n}', 9000).map((key) => [key, 'value']));
    expect(await Promise.all([redis.incr('n'), redis.mset(entries, { ttlMs: 60_000 })])).toEqual([1, 'OK']);
  });

  test('are not touched by one that fails, is denied, or is a script that is broken or changes the protocol', async () => {
    await onEveryPrimary(
      cluster,
      'ACL',
      'SETUSER',
      'app',
      'reset',
      'on',
      '>secret',
      '~{g}ok*',
      '~slotwise:ledger:*',
      '+@all',
    );
    const redis = await connect(cluster, { exactlyOnce: true, username: 'app', password: 'secret' });
    await redis.set('{g}ok:text', 'text');
    const resp3 = redis.defineScript(
      "local before = redis.call('HGETALL', KEYS[1]) redis.setresp(3) return before.map ~= nil",
    );
    const settled = await Promise.allSettled([
      redis.incr('{g}ok'),
      redis.incr('{g}ok:text'),
      redis.incr('{g}denied'),
      redis.defineScript('this is not Lua')(['{g}ok:script']),
      resp3(['{g}ok:hash']),
      resp3(['{g}ok:hash']),
      redis.incr('{g}ok'),
    ]);
    expect(settled.map(({ value, reason }) => reason?.code ?? value)).toEqual([
      1,
      'ERR',
      'NOPERM',
      'ERR',
      0,
      0,
      2,
    ]);
  });
});

describe('a server that refuses', () => {
  test('at maxmemory stops every write, also one that drops receipts first', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    await redis.incr('n');
    await onEveryPrimary(cluster, 'CONFIG', 'SET', 'maxmemory', '1');
    onTestFinished(() => onEveryPrimary(cluster, 'CONFIG', 'SET', 'maxmemory', '0'));
    for (const call of [() => redis.incr('n'), () => redis.del('n'), () => redis.incr('no ledger yet')]) {
      expect.soft(await failureOf(call())).toMatchObject({ code: 'OOM', outcome: 'not-applied' });
    }
    const burst = await Promise.all(upTo(300).map(() => failureOf(redis.incr('n'))));
    expect.soft(new Set(burst.map(({ code }) => code))).toEqual(new Set(['OOM']));
    expect((await Promise.allSettled([redis.incr('n'), redis.get('n')]))[1].value).toBe('1');
    expect(await redis.with({ exactlyOnce: false }).del('n')).toBe(1);
  });

  test.each([
    ['scripts', ['~*', '+@all', '-@scripting']],
    ['the ledger', ['~n', '+@all']],
    ['the key', ['~slotwise:ledger:*', '+@all']],
    ['the command', ['~*', '+@all', '-incr']],
  ])('a user %s says that the write did not run', async (_, rules) => {
    await onEveryPrimary(cluster, 'ACL', 'SETUSER', 'app', 'reset', 'on', '>secret', ...rules);
    const redis = await connect(cluster, { exactlyOnce: true, username: 'app', password: 'secret' });
    expect(await failureOf(redis.incr('n'))).toMatchObject({ outcome: 'not-applied' });
    expect(await (await cluster.ownerOf('n')).call('GET', 'n')).toBeNull();
  });

  test.each([
    ['the documented ACL rules', ['+exists', '+asking'], 1],
    ['rules that keep a script to one slot', [], 2],
  ])('is satisfied by %s', async (_, optional, ledgers) => {
    const rules = '~slotwise:ledger:* +eval +evalsha +hmget +hset +hdel +pexpire'.split(' ');
    const usual = ['reset', 'on', '>secret', '~n*', '+incr', '+ping', '+cluster'];
    await onEveryPrimary(cluster, 'ACL', 'SETUSER', 'app', ...usual, ...rules, ...optional);
    const redis = await connect(cluster, { exactlyOnce: true, username: 'app', password: 'secret' });
    expect(await Promise.all(upTo(3).map(() => redis.incr('n')))).toEqual(upTo(3));
    expect([await redis.incr('n'), await redis.incr('n{c}'), await redis.incr('n{b}')]).toEqual([4, 1, 1]);
    const owner = await cluster.ownerOf('n');
    expect([await cluster.ownerOf('b'), await cluster.ownerOf('c')]).toContain(owner);
    await until(async () => (await ledgersOn(owner)).length === ledgers);
  });
});
