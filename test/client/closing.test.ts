import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, until, watchSettling } from '../support/observe';
import { connect, connectionsNamed, numbered, open, shareCluster } from '../support/real-cluster';
import { ScriptedCluster, SILENCE } from '../support/scripted-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

test('finishes the calls already made, even before it has connected, and leaves no connection', async () => {
  const redis = open(cluster.url, { name: 'closing' });
  const keys = numbered('closing', 5000);
  const calls = Promise.all([redis.incr('once'), redis.del(keys), redis.pipeline().incr('once').exec()]);
  await Promise.all([redis.close(), redis.close()]);
  expect(await calls).toEqual([1, 0, [2]]);
  await redis[Symbol.asyncDispose]();
  await until(async () => (await connectionsNamed(cluster.nodes, 'closing')).length === 0);
});

test('finishes a whole-cluster call made before it has connected', async () => {
  const redis = open(cluster.url);
  const [flushed] = await Promise.all([redis.flushall(), redis.close()]);
  expect(flushed).toBe('OK');
});

test('refuses new calls of every kind', async () => {
  const redis = await connect(cluster);
  const view = redis.with({ buffers: true });
  const [node] = await redis.nodes();
  const closing = redis.close();
  const calls = [
    view.get('a'),
    redis.mget('a', 'b'),
    redis.pipeline().get('a').exec(),
    redis.dbsize(),
    redis.ready(),
    node.call('PING'),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toMatchObject({ code: 'CLOSED', outcome: 'not-applied' });
  }
  await closing;
});

test('ends a blocking command that a pipeline has yet to reach', async () => {
  const redis = await connect(cluster);
  const results = redis.pipeline().set('first', 1).blpop('never', 0).settle();
  await until(watchSettling(redis.close({ timeoutMs: 60_000 })));
  expect(await results).toMatchObject([{ value: 'OK' }, { reason: { code: 'CLOSED' } }]);
});

test('after its timeoutMs, rejects what is unanswered as unknown', async () => {
  const scripted = await ScriptedCluster.start(1);
  scripted.answerNext('SET', SILENCE);
  const redis = await connect(scripted);
  const write = failureOf(redis.set('k', 'v'));
  await until(() => scripted.received('SET').length === 1);
  await redis.close({ timeoutMs: 20 });
  expect(await write).toMatchObject({ code: 'CLOSED', outcome: 'unknown' });
});

test('the process exits by itself, in silence, after closing while connecting, redialling or blocked', async () => {
  const [dead] = (await ScriptedCluster.start(1)).nodes;
  await dead.stop();
  const script = fileURLToPath(new URL('exits.ts', import.meta.url));
  const args = ['--import', 'tsx', script, cluster.url, dead.address];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { timeout: 60_000 });
  expect({ stdout, stderr }).toEqual({ stdout: 'closed', stderr: '' });
});
