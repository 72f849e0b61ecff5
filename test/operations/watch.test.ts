import { describe, expect, test } from 'vitest';
import type { Batch } from '../../src';
import type { TestCluster } from '../../src/testing';
import { connectTapped } from '../exactly-once/wire';
import { failureOf, until, watchSettling } from '../support/observe';
import { connect, endsOfAMove, holdSlotOf, numbered, shareCluster } from '../support/real-cluster';
import { connectWithOneLease, untilBlockedOn } from './leases';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

/** Adds 1 by reading and then writing. `meanwhile` runs between the two, in the first attempt only. */
async function increment(redis, key, meanwhile = () => {}) {
  let attempts = 0;
  const value = await redis.watch(key, async (tx) => {
    const next = Number(await tx.get(key)) + 1;
    if (++attempts === 1) await meanwhile();
    await tx.multi().set(key, next).exec();
    return next;
  });
  return { value, attempts };
}

const never = () => new Promise(() => {});

describe('20 callers at once each add 1', () => {
  async function expectTwenty(redis, key, meanwhile?) {
    const callers = await Promise.all(Array.from({ length: 20 }, () => increment(redis, key, meanwhile)));
    expect(new Set(callers.map(({ value }) => value)).size).toBe(20);
    expect(await redis.get(key)).toBe('20');
  }

  test.for([64, 1])('with a pool of %i', async (max) => {
    await expectTwenty(await connect(cluster, { pool: { max } }), `pool:${max}`);
  });

  test.for(['keys', 'atomic'] as const)('while the slot moves (%s)', async (method, { skip }) => {
    skip(method === 'atomic' && !cluster.server.atomicMigration);
    const { slot, target } = await endsOfAMove(cluster, method);
    let [readers, move] = [0, undefined];
    // Half of them commit as the move begins, and the others once it has ended.
    await expectTwenty(await connect(cluster), method, () => {
      move ??= cluster.moveSlots([slot], target, { method, pauseMs: 50 });
      return readers++ % 2 ? move : undefined;
    });
    expect(await cluster.ownerOf(slot)).toBe(target);
  });

  test.for(['absent', 'on the source', 'on the target'])('in a half-moved slot, the key %s', async (key) => {
    const redis = await connect(cluster);
    if (key !== 'absent') await redis.set(key, 0);
    await holdSlotOf(cluster, key, key === 'on the target' ? [key] : []);
    await expectTwenty(redis, key);
  });
});

test('notices an absent key being created on the other side of a migration', async () => {
  const redis = await connectWithOneLease(cluster, 'created');
  const result = await increment(redis, 'created', async () => {
    await holdSlotOf(cluster, 'created', []);
    await redis.set('created', 10);
  });
  expect(result).toEqual({ value: 11, attempts: 2 });
});

test('notices that too when the transaction writes only another key', async () => {
  const redis = await connect(cluster);
  const [lock, data] = numbered('{guarded}', 2);
  await redis.set(data, 'old');
  let release = async () => {};
  const wrote = await redis.watch(lock, async (tx) => {
    await release();
    if (await tx.exists(lock)) return false;
    ({ release } = await holdSlotOf(cluster, lock, []));
    await redis.set(lock, 'taken');
    return tx.multi().set(data, 'new').exec();
  });
  expect([wrote, await redis.get(data)]).toEqual([false, 'old']);
});

test('never commits without its WATCH when the connection is lost in between', async () => {
  const redis = await connectWithOneLease(cluster, 'lost');
  const owner = await cluster.ownerOf('lost');
  const result = await increment(redis, 'lost', async () => {
    await cluster.cutConnections(owner);
    await until(() => !redis.stats().nodes[owner.address].connected || redis.stats().connects > 3);
    await redis.set('lost', 10);
  });
  expect(result).toEqual({ value: 11, attempts: 2 });
});

test.for([false, true])('a lost reply to EXEC is unknown and final (idempotent: %s)', async (idempotent) => {
  const { redis, lose } = await connectTapped(cluster, { exactlyOnce: false, idempotent });
  const key = `doubt:${idempotent}`;
  const owner = await cluster.ownerOf(key);
  const error = await failureOf(
    increment(redis, key, () => {
      const fault = lose('replies', owner);
      void fault.cut().then(fault.mend);
    }),
  );
  expect(error).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
  expect(await owner.call('GET', key)).toBe('1');
});

test('gives up after `attempts`, even if the function swallows the conflict', async () => {
  const redis = await connectWithOneLease(cluster, 'contended');
  const spoil = async (tx) => {
    await redis.incr('contended');
    await tx.multi().set('contended', 'mine').exec().catch(String);
  };
  const error = await failureOf(redis.watch('contended', spoil, { attempts: 3 }));
  expect(error).toMatchObject({ code: 'WATCH_CONFLICT', outcome: 'not-applied' });
  expect(await redis.get('contended')).toBe('3');
});

test('a function that returns or throws without committing leaves nothing watched', async () => {
  const redis = await connectWithOneLease(cluster, 'left');
  const mine = new Error('mine');
  expect(await redis.watch('{left}:a', () => 'as is')).toBe('as is');
  await expect(redis.watch('{left}:b', () => Promise.reject(mine))).rejects.toBe(mine);
  const result = await increment(redis, 'left', () => redis.mset('{left}:a', 1, '{left}:b', 1));
  expect(result.attempts).toBe(1);
});

test.for(['TIMEOUT', 'ABORTED'])(
  '%s ends a function that hangs, and it cannot commit later',
  async (code) => {
    const redis = await connectWithOneLease(cluster, code);
    const controller = new AbortController();
    const view = redis.with(code === 'TIMEOUT' ? { timeoutMs: 1500 } : { signal: controller.signal });
    let late: Batch;
    const error = await failureOf(
      view.watch(code, (tx) => {
        late = tx.multi().incr(code);
        controller.abort();
        return never();
      }),
    );
    expect(error).toMatchObject({ code, outcome: 'not-applied' });
    expect(await failureOf(late.exec())).toMatchObject({ outcome: 'not-applied' });
    expect(await redis.get(code)).toBeNull();
  },
);

test('an abort after the commit says that it was applied', async () => {
  const redis = await connectWithOneLease(cluster, 'after');
  const controller = new AbortController();
  const call = redis.with({ signal: controller.signal }).watch('after', async (tx) => {
    await tx.multi().incr('after').exec();
    controller.abort();
    await never();
  });
  expect(await failureOf(call)).toMatchObject({ code: 'ABORTED', outcome: 'applied' });
});

test.for([
  ['INVALID_ARGUMENT', (redis) => redis.watch([], String)],
  ['INVALID_ARGUMENT', (redis) => redis.watch('misused')],
  ['INVALID_ARGUMENT', (redis) => redis.watch('misused', String, { attempts: 0 })],
  ['CROSSSLOT', (redis) => redis.watch(['misused', 'elsewhere'], String)],
  ['CROSSSLOT', (redis) => redis.watch('misused', (tx) => tx.multi().incr('elsewhere').exec())],
  ['UNSUPPORTED', (redis) => redis.watch('misused', (tx) => tx.incr('misused'))],
  ['UNSUPPORTED', (redis) => redis.watch('misused', (tx) => tx.call('INCR', 'misused'))],
  ['UNSUPPORTED', (redis) => redis.with({ exactlyOnce: true }).watch('misused', String)],
  ['ERR', (redis) => redis.watch('misused', (tx) => tx.multi().incr('misused').call('GET').exec())],
])('misuse is %s, and writes nothing (%#)', async ([code, misuse]) => {
  const redis = await connectWithOneLease(cluster, 'misused');
  expect(await failureOf(misuse(redis))).toMatchObject({ code, outcome: 'not-applied' });
  expect(await redis.exists('misused', 'elsewhere')).toBe(0);
});

test('guards one transaction, and refuses a second', async () => {
  const redis = await connectWithOneLease(cluster, 'twice');
  const twice = redis.watch('twice', async (tx) => {
    await tx.multi().incr('twice').exec();
    await tx.multi().incr('twice').exec();
  });
  expect(await failureOf(twice)).toMatchObject({ code: 'INVALID_ARGUMENT' });
  expect(await redis.get('twice')).toBe('1');
});

test('close() lets it finish, through a conflict too', async () => {
  const [redis, other] = [await connect(cluster), await connect(cluster)];
  let closed: Promise<void>;
  const result = await increment(redis, 'closing', () => {
    closed = redis.close();
    return other.set('closing', 10);
  });
  await closed;
  expect(result).toEqual({ value: 11, attempts: 2 });
});

test('an exhausted pool waits until the deadline, and then names pool.max', async () => {
  const redis = await connectWithOneLease(cluster, 'scarce');
  await increment(redis, 'scarce', async () => {
    const error = await failureOf(increment(redis.with({ timeoutMs: 200 }), 'scarce'));
    expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
    expect(error.message).toContain('pool.max');
  });
});

test.for([2, 8])('blocking calls leave it a lease in a pool of %i', async (max) => {
  const redis = await connect(cluster, { pool: { max } });
  const queue = `{crowd:${max}}:queue`;
  const popped = Promise.all(Array.from({ length: 12 }, () => redis.blpop(queue, 0)));
  const hasPopped = watchSettling(popped);
  await untilBlockedOn(await cluster.ownerOf(queue), max - 1);
  expect(await increment(redis, `crowd:${max}`)).toEqual({ value: 1, attempts: 1 });
  expect(hasPopped()).toBe(false);
  await redis.rpush(queue, numbered('job', 12));
  expect(new Set((await popped).map(([, job]) => job)).size).toBe(12);
});
