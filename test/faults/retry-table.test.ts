import { expect, test } from 'vitest';
import { failureOf, record, until } from '../support/observe';
import { numbered } from '../support/real-cluster';
import { Status } from '../support/resp';
import { CUT, OK, rawBytes, redirect, startScripted } from '../support/scripted-cluster';

const REFUSALS = ['TRYAGAIN', 'CLUSTERDOWN', 'LOADING', 'MASTERDOWN', 'READONLY', 'BUSY'];
const QUEUED = new Status('QUEUED');

test.for(REFUSALS)('a read is resent after %s, and a write that outlasts it is not applied', async (code) => {
  const { cluster, redis } = await startScripted(1);
  const refusal = new Error(`${code} not now`);
  cluster.answerNext('GET', refusal);
  expect(await redis.get('k')).toBe('k');

  // Aborted between two attempts, when none is on the wire.
  const controller = new AbortController();
  redis.once('retry', () => controller.abort());
  cluster.answerNext('SET', refusal);
  const error = await failureOf(redis.with({ signal: controller.signal }).set('k', 'v'));
  expect(error).toMatchObject({ code: 'ABORTED', outcome: 'not-applied' });
  expect(error.message).toContain(code);
  await redis.get('k');
  expect(cluster.received('SET')).toHaveLength(1);
});

test.for([...REFUSALS, 'MOVED', 'ASK'])(
  'a transaction is resent whole after EXECABORT by %s',
  async (code) => {
    const { cluster, nodes, redis } = await startScripted(2);
    const refusal = REFUSALS.includes(code) ? new Error(`${code} not now`) : redirect(code, 'tag', nodes[1]);
    const aborted = [OK, QUEUED, refusal, new Error('EXECABORT Transaction discarded')];
    const answers = [...aborted, OK, QUEUED, QUEUED, [OK, OK]];
    cluster.script = ({ name }) => (['MULTI', 'SET', 'EXEC'].includes(name) ? answers.shift() : undefined);
    expect(await redis.mset({ '{tag}a': 1, '{tag}b': 2 }, { ttlMs: 1000 })).toBe('OK');
    expect(answers).toEqual([]);
  },
);

test.for(['OOM', 'NOREPLICAS', 'MISCONF', 'NOPERM', 'ERR'])(
  'a write is not resent after %s',
  async (code) => {
    const { cluster, redis } = await startScripted(1);
    cluster.answerNext('SET', new Error(`${code} no`));
    expect(await failureOf(redis.set('k', 'v'))).toMatchObject({ code, outcome: 'not-applied' });
    expect(cluster.received('SET')).toHaveLength(1);
  },
);

test('writes that the connection had not taken when it broke are sent, once and in order', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  // The node stops reading, so that the sockets' buffers fill.
  cluster.answerNext('ECHO', (socket) => socket.pause().write('+paused\r\n'));
  await redis.echo('pause');
  const padding = Buffer.alloc(2 ** 19);
  const writes = Promise.allSettled(numbered('n', 60).map((name) => redis.rpush('k', name, padding)));
  await until(() => !redis.stats().nodes[nodes[0].address].connected);
  nodes[0].cutConnections();

  const results = await writes;
  const sent = numbered('n', 60).filter((_, i) => results[i].status === 'fulfilled');
  expect(results[0]).toMatchObject({ reason: { code: 'CONNECTION_LOST', outcome: 'unknown' } });
  expect(sent.length).toBeGreaterThan(0);
  expect(cluster.executed.map(({ args }) => args[1])).toEqual(sent);
});

test('a write that was refused, resent and then lost is unknown', async () => {
  const { cluster, redis } = await startScripted(1);
  cluster.answerNext('SET', new Error('LOADING wait'), CUT);
  expect(await failureOf(redis.set('k', 'v'))).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
  expect(cluster.received('SET')).toHaveLength(2);
});

test('a read that is cut off six times in a row is not taken for the cause', async () => {
  const { cluster, redis } = await startScripted(1);
  cluster.answerNext('GET', ...Array(6).fill(CUT));
  expect(await redis.get('k')).toBe('k');
  expect(cluster.received('GET')).toHaveLength(7);
});

test('a call that a demotion unblocks is not resent on the connection that the server is about to end', async () => {
  const { cluster, redis } = await startScripted(1);
  const demoted = new Error('UNBLOCKED force unblock from blocking operation, instance state changed');
  cluster.answerNext('BLPOP', demoted, ['jobs', 'job']);
  expect(await redis.blpop('jobs', 0)).toEqual(['jobs', 'job']);
  const [first, second] = cluster.received('BLPOP');
  expect(second.connection).not.toBe(first.connection);
});

test('a write whose reply is cut short is unknown, and the one before it keeps its reply', async () => {
  const { cluster, redis } = await startScripted(1);
  cluster.answerNext('INCR', rawBytes(':1\r\n'), (socket) => socket.end(':2'));
  const [first, second] = await Promise.all([redis.incr('k'), failureOf(redis.incr('k'))]);
  expect([first, second.outcome]).toEqual([1, 'unknown']);
  expect(await redis.get('next')).toBe('next');
});

test('an idempotent write that was lost stays unknown while it waits for its node', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  cluster.answerNext('SET', () => nodes[0].stop());
  const error = await failureOf(redis.with({ idempotent: true, timeoutMs: 400 }).set('k', 'v'));
  expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'unknown' });
});

test('idempotent covers split commands and pipelines, and keeps their order', async () => {
  const { cluster, redis } = await startScripted(1, { idempotent: true });
  cluster.answerNext('MSET', CUT);
  expect(await redis.mset({ a: 1, b: 2 })).toBe('OK');
  cluster.answerNext('SET', undefined, CUT);
  await redis.pipeline().set('k', 1).set('k', 2).set('k', 3).exec();
  expect(cluster.executed.slice(-2).map(({ args }) => args[1])).toEqual(['2', '3']);

  cluster.answerNext('SET', CUT);
  expect(await failureOf(redis.with({ idempotent: false }).set('k', 4))).toMatchObject({
    outcome: 'unknown',
  });
});

test('writes that time out while their node is down are never sent; those around them keep order', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  const downs = record(redis, 'nodeDown');
  await nodes[0].stop();
  await until(() => downs.length > 0);
  const hasty = redis.with({ timeoutMs: 50 });
  const patient = [redis.set('k', 1)];
  const late = [hasty.set('k', 'late'), hasty.mset({ k: 'late' }), hasty.pipeline().set('k', 'late').exec()];
  patient.push(redis.with({ timeoutMs: Infinity }).set('k', 2));
  for (const error of await Promise.all(late.map(failureOf))) {
    expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied', node: nodes[0].address });
  }
  await nodes[0].listen();
  await Promise.all(patient);
  expect(cluster.executed.map(({ args }) => args[1])).toEqual(['1', '2']);
});

test('an abort sends none of the writes that waited behind an unanswered one', async () => {
  const { cluster, redis } = await startScripted(1);
  const controller = new AbortController();
  const view = redis.with({ signal: controller.signal });
  let release: ((reply: unknown) => void) | undefined;
  cluster.answerNext('SET', new Error('LOADING wait'), new Promise((resolve) => (release = resolve)));
  const first = failureOf(view.set('k', 'first'));
  await until(() => cluster.received('SET').length === 2);
  const held = numbered('held', 300).map((value) => failureOf(view.set('k', value)));
  controller.abort();
  release(OK);
  await Promise.all([first, ...held]);
  await redis.get('k');
  expect(cluster.received('SET')).toHaveLength(2);
});

test('an argument that throws halfway through a batch leaves every other caller its own reply', async () => {
  const { cluster, redis } = await startScripted(1);
  const entries = {
    a: 1,
    get b() {
      throw new Error('no value');
    },
  };
  const results = await Promise.allSettled([
    redis.get('before'),
    redis.mset(entries),
    redis.pipeline().set('a', 1).set('b', Symbol()).exec(),
    redis.get('after'),
  ]);
  expect(results.map(({ value, status }) => value ?? status)).toEqual([
    'before',
    'rejected',
    'rejected',
    'after',
  ]);
  expect(cluster.executed.map(({ name }) => name)).toEqual(['GET', 'GET']);
});

test('a blocking call is withdrawn by its id, though the server was too busy to give that at first', async () => {
  const { cluster, redis } = await startScripted(1);
  const ids = [new Error('BUSY not now'), 7];
  const pops = [new Error('BUSY not now')];
  const unblocked = () => cluster.received('CLIENT').find(({ args }) => args[0] === 'UNBLOCK');
  cluster.script = ({ name, args: [first] }) => {
    if (name === 'CLIENT') return first === 'ID' ? ids.shift() : first === 'UNBLOCK' ? 1 : undefined;
    if (name !== 'BLPOP') return undefined;
    return (
      pops.shift() ?? until(unblocked).then(() => new Error('UNBLOCKED client unblocked via CLIENT UNBLOCK'))
    );
  };
  const controller = new AbortController();
  const pop = failureOf(redis.with({ signal: controller.signal }).blpop('jobs', 0));
  await until(() => cluster.received('BLPOP').length === 2);
  controller.abort();
  expect(await pop).toMatchObject({ code: 'ABORTED', outcome: 'not-applied' });
  expect(unblocked().args).toEqual(['UNBLOCK', '7', 'ERROR']);
});
