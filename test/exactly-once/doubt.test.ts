import { beforeEach, describe, expect, test } from 'vitest';
import { keySlot } from '../../src';
import { groupScript, NOT_RUN } from '../../src/operations/exactly-once/lua';
import type { TestCluster } from '../../src/testing';
import { failureOf, until, watchSettling } from '../support/observe';
import { connect, endsOfAMove, holdSlotOf, numbered, shareCluster } from '../support/real-cluster';
import { ledgerOf, ledgersOn, onEveryPrimary, upTo } from './ledgers';
import { connectTapped } from './wire';

let cluster: TestCluster;
shareCluster((started) => {
  cluster = started;
});

const UNKNOWN = { code: 'CONNECTION_LOST', outcome: 'unknown' };

let tests = 0;
/** Each test has a slot of its own. */
let key: string;
beforeEach(async () => {
  key = `{test:${++tests}}`;
  await onEveryPrimary(cluster, 'FLUSHALL');
});

/** A client that has counted `key` to 1, and so has a ledger on its primary. */
async function start() {
  const tapped = await connectTapped(cluster);
  await tapped.redis.incr(key);
  return { ...tapped, ledger: await ledgerOf(cluster, key) };
}

async function moveAway(name = key) {
  await cluster.moveSlots([keySlot(name)], (await endsOfAMove(cluster, name)).target);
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

  test('a read does not see the write that was issued after it', async () => {
    const { redis, losing } = await start();
    const plain = redis.with({ exactlyOnce: false });
    const calls = () => Promise.all([plain.get(key), redis.del(key), plain.get(key), redis.incr(key)]);
    expect(await losing(cargo, key, calls)).toEqual(['1', 1, null, 1]);
  });

  test('a transaction that then waits out its deadline is proven not applied', async () => {
    const { redis, losing } = await start();
    await holdSlotOf(cluster, key, []);
    const call = () => redis.with({ timeoutMs: 1500 }).multi().del(key).incr(key).exec();
    expect(await failureOf(losing(cargo, key, call))).toMatchObject({
      code: 'TIMEOUT',
      outcome: 'not-applied',
    });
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
    await until(async () => (await ledgersOn(...cluster.nodes)).length === 1);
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

  test.each(['slot', 'ledger'])('the write runs once if its %s has moved to another shard', async (what) => {
    const { redis, losing, ledger } = await start();
    const move = () => moveAway(what === 'slot' ? key : ledger.name);
    expect(await losing(cargo, key, () => Promise.all([redis.incr(key), redis.incr(key)]), move)).toEqual([
      2, 3,
    ]);
    expect(await redis.get(key)).toBe('3');
  });

  test('likewise if its ledger is ahead of a slot that is half migrated', async () => {
    const { redis, losing, ledger } = await start();
    const hold = () => holdSlotOf(cluster, ledger.name, [ledger.name]);
    expect(await losing(cargo, key, () => redis.incr(key), hold)).toBe(2);
    expect(await redis.get(key)).toBe('2');
  });

  test.each(['source', 'target'])(
    'on the %s of a half-migrated slot, no write fails or waits',
    async (end) => {
      const { redis, lose } = await start();
      const [moved, fresh] = [`${key}moved`, `${key}fresh`];
      await redis.incr(moved);
      const held = await holdSlotOf(cluster, key, [moved]);
      await redis.incr(moved);
      const fault = lose(cargo, held[end]);
      const calls = Promise.all(upTo(3).flatMap(() => [key, moved, fresh].map((name) => redis.incr(name))));
      await fault.cut();
      fault.mend();
      expect(await calls).toEqual([2, 3, 1, 3, 4, 2, 4, 5, 3]);
      await held.release();
      expect(await redis.mget(key, moved, fresh)).toEqual(['4', '5', '3']);
    },
  );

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
    const claim = () => ledger.node.call('HSET', ledger.name, 2, '');
    expect(await failureOf(losing('requests', key, () => redis.incr(key), claim))).toMatchObject(UNKNOWN);
    expect(await redis.get(key)).toBe('1');
  });

  test('is unknown, and not run, if its ledger has moved to a node that has since restarted', async () => {
    const { redis, losing, ledger } = await start();
    async function moveAndRestart() {
      await moveAway(ledger.name);
      const target = await cluster.ownerOf(ledger.name);
      await target.call('SAVE');
      await cluster.restart(target);
    }
    const error = await failureOf(losing('requests', key, () => redis.incr(key), moveAndRestart));
    expect(error).toMatchObject({ ...UNKNOWN, message: expect.stringContaining('may have lost writes') });
    expect(await redis.get(key)).toBe('1');
  });

  test("is run, though its node's replication id changed as it gained a replica", async () => {
    const { redis, losing, ledger } = await start();
    const replica = await cluster.addNode({ replicaOf: ledger.node });
    expect(await losing('requests', key, () => redis.incr(key), moveAway)).toBe(2);
    await cluster.removeNode(replica);
  });

  test('is not run again if it migrated away, and its node then restarted from an older file', async () => {
    const { redis, losing, ledger } = await start();
    await ledger.node.call('SAVE');
    async function moveAndCrash() {
      await moveAway();
      await cluster.kill(ledger.node);
      await cluster.restart(ledger.node);
      await cluster.healthy();
    }
    expect(await failureOf(losing('replies', key, () => redis.incr(key), moveAndCrash))).toMatchObject(
      UNKNOWN,
    );
    expect(await redis.get(key)).toBe('2');
  });
});

describe('a write that is not in doubt', () => {
  test.each(['slot', 'ledger'])('keeps its order when its %s moves to another shard', async (what) => {
    const { redis, ledger } = await start();
    await moveAway(what === 'slot' ? key : ledger.name);
    expect(await Promise.all(upTo(300).map(() => redis.incr(key)))).toEqual(upTo(301).slice(1));
  });

  test.each(['key', 'ledger'])('is not overtaken by a plain command if its %s has migrated', async (what) => {
    const { redis, ledger } = await start();
    const moved = what === 'key' ? key : ledger.name;
    await holdSlotOf(cluster, moved, [moved]);
    const plain = redis.with({ exactlyOnce: false });
    const calls = [redis.incr(key), plain.incr(key), redis.incr(key), redis.get(key)];
    expect(await Promise.all(calls)).toEqual([2, 3, 4, '4']);
  });

  test('is sent, though the only other write of its group was aborted before it could be', async () => {
    const { redis } = await start();
    const abort = new AbortController();
    const aborted = failureOf(redis.with({ signal: abort.signal }).incr(key));
    abort.abort();
    expect((await aborted).outcome).toBe('not-applied');
    await redis.get(key);
    expect(await Promise.all([redis.incr(key), redis.incr(key)])).toEqual([2, 3]);
  });

  test('does not overtake a plain command by joining an earlier group', async () => {
    const { redis } = await start();
    const plain = redis.with({ exactlyOnce: false });
    expect(await Promise.all([redis.incr(`${key}other`), plain.incr(key), redis.incr(key)])).toEqual([
      1, 2, 3,
    ]);
  });

  test('makes new keys in a half-migrated slot, with no ledger beforehand', async () => {
    const redis = await connect(cluster, { exactlyOnce: true });
    await holdSlotOf(cluster, key, []);
    const keys = numbered(key, 5);
    const replies = await Promise.all([...keys, ...keys].map((key) => redis.incr(key)));
    expect(replies).toEqual([1, 1, 1, 1, 1, 2, 2, 2, 2, 2]);
  });

  test('is served, through a cut, by a target that has no slot of its own yet', async () => {
    const { redis, lose } = await start();
    const target = await cluster.addNode();
    const { release } = await cluster.holdSlot(keySlot(key), target, { move: [key] });
    expect(await redis.incr(key)).toBe(2);
    for (const [cargo, count] of [
      ['replies', 3],
      ['requests', 4],
    ] as const) {
      const fault = lose(cargo, target);
      const call = redis.incr(key);
      await fault.cut();
      fault.mend();
      expect(await call).toBe(count);
    }
    await release();
    await cluster.removeNode(target);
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

describe('a copy of a group that arrives late', () => {
  const sendGroup = ({ node, name }, number: number) =>
    node.call('EVAL', groupScript([]).source, 1, name, number, 1, 0, 500_000, 'INCR', 1, 1, key);

  test('runs only in its turn, and not once it has been found missing', async () => {
    const { redis, losing, ledger } = await start();
    expect([await sendGroup(ledger, 1), await sendGroup(ledger, 3)]).toEqual([NOT_RUN, NOT_RUN]);
    // The ledger would otherwise be deleted, which stops a copy too.
    await ledger.node.call('ACL', 'SETUSER', 'default', '-pexpire');
    const found = failureOf(losing('requests', key, () => redis.incr(key)));
    await found.finally(() => ledger.node.call('ACL', 'SETUSER', 'default', '+pexpire'));
    expect([await sendGroup(ledger, 2), await ledger.node.call('EXISTS', ledger.name)]).toEqual([NOT_RUN, 1]);
    expect(await ledger.node.call('GET', key)).toBe('1');
  });

  test('does not create the ledger', async () => {
    const { ledger } = await start();
    expect(await sendGroup(ledger, 2)).toEqual([2]);
    await ledger.node.call('DEL', ledger.name);
    expect(await sendGroup(ledger, 1)).toBe(NOT_RUN);
    expect([await ledger.node.call('GET', key), await ledgersOn(ledger.node)]).toEqual(['2', []]);
  });
});
