import { beforeEach, describe, expect, test } from 'vitest';
import { keySlot } from '../../src';
import { LEDGER_MISSING, UNKNOWABLE, writeScript } from '../../src/operations/exactly-once/lua';
import type { TestCluster } from '../../src/testing';
import { failureOf, until, watchSettling } from '../support/observe';
import {
  connect,
  endsOfAMove,
  holdSlotOf,
  numbered,
  resetCounts,
  shareCluster,
  timesRun,
} from '../support/real-cluster';
import { ledgerOf, ledgersBeside, onEveryPrimary, upTo } from './ledgers';
import { connectTapped } from './wire';

let cluster: TestCluster;
shareCluster((started) => {
  cluster = started;
});

const UNKNOWN = { code: 'CONNECTION_LOST', outcome: 'unknown' };

let tests = 0;
/** Each test has a slot of its own. */
let key: string;
beforeEach(() => {
  key = `{test:${++tests}}`;
});

/** A client that has counted `key` to 1, and so has a ledger for its slot. */
async function start() {
  const tapped = await connectTapped(cluster);
  await tapped.redis.incr(key);
  return { ...tapped, ledger: await ledgerOf(cluster, key) };
}

async function moveAway() {
  await cluster.moveSlots([keySlot(key)], (await endsOfAMove(cluster, key)).target);
}

describe.each(['replies', 'requests'] as const)('when %s are lost', (cargo) => {
  test('each write runs once, in order, and gives its own reply', async () => {
    const { redis, losing } = await start();
    const replies = await losing(cargo, key, () => Promise.all(upTo(20).map(() => redis.incr(key))));
    expect(replies).toEqual(upTo(21).slice(1));
    expect(await redis.get(key)).toBe('21');
  });

  test('later commands on the key, plain ones too, wait for the write in doubt', async () => {
    const { redis, losing } = await start();
    const plain = redis.with({ exactlyOnce: false });
    const calls = () => Promise.all([redis.incr(key), plain.get(key), plain.incr(key), redis.incr(key)]);
    expect(await losing(cargo, key, calls)).toEqual([2, '2', 3, 4]);
  });

  test('del gives its real count, and a pipeline its real replies', async () => {
    const { redis, losing } = await start();
    expect(await losing(cargo, key, () => redis.del(key, `${key}absent`, 'absent'))).toBe(1);
    const pipeline = redis.pipeline().incr(key).incr(key).getdel(key).incr(key);
    expect(await losing(cargo, key, () => pipeline.exec())).toEqual([1, 2, '2', 1]);
  });

  test('the loss of an Open costs only a new name', async () => {
    const { redis, losing } = await connectTapped(cluster);
    expect(await losing(cargo, key, () => redis.incr(key))).toBe(1);
    expect(await ledgersBeside(key, await cluster.ownerOf(key))).toHaveLength(cargo === 'replies' ? 2 : 1);
  });

  test('a missing ledger makes the write unknown, and is not made again', async () => {
    const { redis, losing, ledger } = await start();
    const expire = () => ledger.node.call('PEXPIRE', ledger.name, 0);
    expect(await failureOf(losing(cargo, key, () => redis.incr(key), expire))).toMatchObject(UNKNOWN);
    expect(await redis.incr(key)).toBe(cargo === 'replies' ? 3 : 2);
    expect((await ledgerOf(cluster, key)).name).not.toBe(ledger.name);
  });

  test('a flushed script is loaded again', async () => {
    const { redis, losing } = await start();
    const flush = () => onEveryPrimary(cluster, 'SCRIPT', 'FLUSH');
    expect(await losing(cargo, key, () => redis.incr(key), flush)).toBe(2);
  });

  test('a write that is aborted in doubt is unknown', async () => {
    const { redis, losing } = await start();
    const abort = new AbortController();
    const call = () => redis.with({ signal: abort.signal }).incr(key);
    const error = await failureOf(losing(cargo, key, call, () => abort.abort()));
    expect(error).toMatchObject({ code: 'ABORTED', outcome: 'unknown' });
    expect(await redis.incr(key)).toBe(cargo === 'replies' ? 3 : 2);
  });
});

describe('a write in doubt', () => {
  test.each([{}, { ttlMs: 500_000 }])('does not overwrite a newer value: mset with %j', async (options) => {
    const { redis, losing, ledger } = await start();
    const mset = () => redis.mset({ [key]: 'old', [`${key}b`]: 'old' }, options);
    expect(await losing('replies', key, mset, () => ledger.node.call('SET', key, 'new'))).toBe('OK');
    expect(await redis.mget(key, `${key}b`)).toEqual(['new', 'old']);
  });

  test('gives its stored error, even if it would now succeed', async () => {
    const { redis, losing, ledger } = await start();
    const clear = () => ledger.node.call('DEL', key);
    const error = await failureOf(losing('replies', key, () => redis.rpush(key, 'item'), clear));
    expect(error).toMatchObject({ code: 'WRONGTYPE', outcome: 'not-applied' });
    expect(await redis.exists(key)).toBe(0);
  });

  test('is unknown if its number was claimed and no reply stored', async () => {
    const { redis, losing, ledger } = await start();
    const claim = () => ledger.node.call('HSET', ledger.name, 1, '');
    expect(await failureOf(losing('requests', key, () => redis.incr(key), claim))).toMatchObject(UNKNOWN);
    expect(await redis.get(key)).toBe('1');
  });

  test('finds its receipt on another shard', async () => {
    const { redis, losing } = await start();
    expect(await losing('replies', key, () => redis.incr(key), moveAway)).toBe(2);
    expect(await redis.get(key)).toBe('2');
  });

  test('is unknown, and not run, on another shard with no receipt', async () => {
    const { redis, losing } = await start();
    expect(await failureOf(losing('requests', key, () => redis.incr(key), moveAway))).toMatchObject(UNKNOWN);
    expect(await redis.get(key)).toBe('1');
  });

  test.each(['the key', 'the ledger', 'both'])('finds its receipt when %s moved ahead', async (what) => {
    const { redis, losing, ledger } = await start();
    const move = what === 'both' ? [key, ledger.name] : what === 'the key' ? [key] : [ledger.name];
    const hold = () => holdSlotOf(cluster, key, move);
    expect(await losing('replies', key, () => redis.incr(key), hold)).toBe(2);
    expect(await redis.get(key)).toBe('2');
    expect(redis.stats().unprotectedWrites).toBe(0);
  });

  test('never goes as a plain write while its key and ledger are apart', async () => {
    const { redis, lose, ledger } = await start();
    const fault = lose('requests', ledger.node);
    const call = failureOf(redis.incr(key));
    await fault.cut();
    const { release } = await holdSlotOf(cluster, key, [key]);
    await resetCounts(cluster);
    fault.mend();
    // A look at the ledger is an HMGET.
    await until(async () => (await timesRun([ledger.node], 'hmget')) > 0);
    await release();
    expect(await call).toMatchObject(UNKNOWN);
    expect(await redis.get(key)).toBe('1');
  });

  test('that followed an ASK is only looked for', async () => {
    const { redis, lose, ledger } = await start();
    const { target, release } = await holdSlotOf(cluster, key, [key, ledger.name]);
    const fault = lose('requests', target);
    const call = failureOf(redis.incr(key));
    await fault.cut();
    await release();
    fault.mend();
    expect(await call).toMatchObject(UNKNOWN);
    expect(await redis.get(key)).toBe('1');
  });
});

describe('a write that is not in doubt', () => {
  test('follows its slot to another shard, on the same ledger', async () => {
    const { redis, ledger } = await start();
    await moveAway();
    expect(await Promise.all([redis.incr(key), redis.incr(key)])).toEqual([2, 3]);
    expect((await ledgerOf(cluster, key)).name).toBe(ledger.name);
  });

  test('stays protected after an ASK, if its ledger has moved too', async () => {
    const { redis, ledger } = await start();
    await holdSlotOf(cluster, key, [key, ledger.name]);
    expect(await Promise.all([redis.incr(key), redis.incr(key)])).toEqual([2, 3]);
    expect(redis.stats().unprotectedWrites).toBe(0);
  });

  test.each(['key', 'ledger'])('goes plain, in order and counted, if only the %s has moved', async (what) => {
    const { redis, ledger } = await start();
    const { release } = await holdSlotOf(cluster, key, [what === 'key' ? key : ledger.name]);
    expect(await Promise.all(upTo(10).map(() => redis.incr(key)))).toEqual(upTo(11).slice(1));
    await release();
    expect(await redis.incr(key)).toBe(12);
    expect(redis.stats().unprotectedWrites).toBe(10);
  });

  test('is not overtaken by a plain command when it is turned away', async () => {
    const { redis, ledger } = await start();
    await holdSlotOf(cluster, key, [ledger.name]);
    const plain = redis.with({ exactlyOnce: false });
    const calls = [redis.incr(key), plain.incr(key), redis.incr(key), redis.get(key)];
    expect(await Promise.all(calls)).toEqual([2, 3, 4, '4']);
  });

  test('makes new keys in a half-migrated slot, with no ledger beforehand', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    await holdSlotOf(cluster, key, []);
    const keys = numbered(key, 5);
    const replies = await Promise.all([...keys, ...keys].map((key) => redis.incr(key)));
    expect(replies).toEqual([1, 1, 1, 1, 1, 2, 2, 2, 2, 2]);
  });

  test('is unknown, and not resent, if it went plain and its reply was lost', async () => {
    const { redis, lose } = await start();
    const { target } = await holdSlotOf(cluster, key, [key]);
    const goesPlain = new Promise<ReturnType<typeof lose>>((resolve) => {
      redis.on('redirect', function onRedirect() {
        if (redis.stats().unprotectedWrites === 0) return;
        redis.off('redirect', onRedirect);
        resolve(lose('replies', target));
      });
    });
    const call = failureOf(redis.incr(key));
    const fault = await goesPlain;
    await fault.cut();
    fault.mend();
    expect(await call).toMatchObject(UNKNOWN);
    expect(await redis.get(key)).toBe('2');
  });

  test('on several tagged keys waits for the slot, and holds up only its own keys', async () => {
    const { redis } = await start();
    const [moved, other] = [`${key}moved`, `${key}other`];
    await redis.mset(moved, 1, other, 1);
    const { release } = await holdSlotOf(cluster, key, [moved]);
    const calls = Promise.all([redis.mset({ [key]: 5, [moved]: 5 }, { ttlMs: 500_000 }), redis.incr(key)]);
    const hasSettled = watchSettling(calls);
    expect(await redis.incr(other)).toBe(2);
    expect(hasSettled()).toBe(false);
    await release();
    expect(await calls).toEqual(['OK', 6]);
  });

  test('takes a new ledger, in order, if the old one has expired', async () => {
    const { redis, ledger } = await start();
    await ledger.node.call('PEXPIRE', ledger.name, 0);
    expect(await Promise.all(upTo(20).map(() => redis.incr(key)))).toEqual(upTo(21).slice(1));
    expect((await ledgerOf(cluster, key)).name).not.toBe(ledger.name);
  });
});

describe('a copy of a write that arrives late', () => {
  async function lateCopies() {
    const { node, name } = (await start()).ledger;
    const send = (number: number, watermark: number) =>
      node.call('EVAL', writeScript([]).source, 2, name, key, number, watermark, 500_000, -1, 2, 'INCR', key);
    return { node, name, send };
  }

  test('cannot lower the watermark, or run below it', async () => {
    const { node, send } = await lateCopies();
    await send(1, 1);
    await send(3, 2);
    await send(2, 1);
    expect(await send(1, 1)).toBe(UNKNOWABLE);
    expect(await node.call('GET', key)).toBe('4');
  });

  test('does not create the ledger', async () => {
    const { node, name, send } = await lateCopies();
    await node.call('DEL', name);
    expect(await send(1, 1)).toBe(LEDGER_MISSING);
    expect(await node.call('MGET', key)).toEqual(['1']);
    expect(await node.call('EXISTS', name)).toBe(0);
  });
});
