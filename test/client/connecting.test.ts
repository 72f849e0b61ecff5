import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, printed, record, until } from '../support/observe';
import { connectionsNamed, open, shareCluster } from '../support/real-cluster';
import { ScriptedCluster, SILENCE } from '../support/scripted-cluster';

const password = 'hunter2 @/%,#';
let cluster: TestCluster;
shareCluster((started) => (cluster = started), { password, replicas: 1, primaries: 2 });

test('connects by every form of seed, and calls wait for it', async () => {
  const [{ host, port }] = cluster.nodes;
  const clients = [
    open(cluster.url),
    open(`${cluster.url}/0`),
    open(`${cluster.url.replace('redis', 'REDIS')}/`),
    open(cluster.url, { password: '', username: undefined }),
    open(`redis://:stale@${host}:${port}`, { password }),
    open(cluster.seeds.join(', '), { password }),
    open({ host, port: String(port) }, { password, timeoutMs: '5000', pool: { max: '4' } }),
    open(cluster.nodes.at(-1).address, { username: 'default', password, timeoutMs: Infinity }),
  ];
  const counts = await Promise.all(clients.map((redis) => redis.incr('forms')));
  expect(counts.sort()).toEqual(clients.map((_, i) => i + 1));
});

test.for([
  [{ timeout: 5 }, /Unknown option "timeout". Did you mean "timeoutMs"/],
  [{ pool: { idle: 5 } }, /"pool.idleMs"/],
  [{ timeoutMs: 0 }, /timeoutMs must be a number of milliseconds above 0/],
  [{ timeoutMs: '5s' }, /timeoutMs/],
  [{ pool: { max: 1.5 } }, /pool.max/],
  [{ buffers: 'maybe' }, /true or false/],
  [{ name: 'my app' }, /no spaces/],
  [{ signal: new AbortController().signal }, /with\(\{ signal/],
])('refuses the options %j', ([options, message]) => {
  expect(() => open(cluster.url, options)).toThrow(message);
});

test('does not show a password that was given as a number', () => {
  expect(() => open(cluster.url, { password: 86_753_091 })).toThrow(
    /^(?!.*86753091).*password must be a string/,
  );
});

test('with() refuses an option of the whole client', () => {
  expect(() => open(cluster.url).with({ password })).toThrow(/new Cluster/);
});

test.for([
  ['WRONGPASS', { password: 'hunter3' }],
  ['WRONGPASS', { username: 'nobody', password }],
  ['NOAUTH', {}],
])('says %s, and where, to each call without waiting for its deadline', async ([code, options]) => {
  const [seed] = cluster.seeds;
  const redis = open(seed, options);
  for (const call of [() => redis.ready(), () => redis.set('k', 'v')]) {
    const error = await failureOf(call());
    expect(error).toMatchObject({ code, outcome: 'not-applied', node: seed });
    expect(error.message).toContain(seed);
    expect(printed([error, redis])).not.toContain('hunter');
  }
});

test('says so when the user may not read the slot map', async () => {
  const [node] = cluster.nodes;
  await node.call('ACL', 'SETUSER', 'blind', 'on', '>pw', '~*', '+@all', '-cluster');
  const error = await failureOf(open(node.address, { username: 'blind', password: 'pw' }).mget('a', 'b'));
  expect(error).toMatchObject({ code: 'NOPERM', message: expect.stringContaining('CLUSTER SLOTS') });
});

test('says why the server refuses another database', async () => {
  const error = await failureOf(open(`${cluster.url}/5`).get('k'));
  expect(error.message).toMatch(/refused database 5: ERR/);
});

test('passes over seeds that are down, silent or in no cluster', async () => {
  const others = await ScriptedCluster.start(3);
  const [down, silent] = others.nodes;
  await down.stop();
  others.script = ({ node, name }) => (node === silent ? SILENCE : name === 'CLUSTER' ? [] : undefined);
  const redis = open([...others.seeds, cluster.url], { connectTimeoutMs: 60_000 });
  expect(await redis.set('k', 'v')).toBe('OK');
});

test('early calls wait for a seed that comes up later, or time out naming it', async () => {
  const late = await ScriptedCluster.start(1);
  const [node] = late.nodes;
  await node.stop();
  const redis = open(late.seeds);
  const patient = redis.get('patient');
  const error = await failureOf(redis.with({ timeoutMs: 200 }).set('hasty', 1));
  expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
  expect(error.message).toContain(`ECONNREFUSED ${node.address}`);

  await node.listen();
  expect(await patient).toBe('patient');
  expect(late.received('SET')).toEqual([]);
});

test('serves every slot from a standalone server', async () => {
  const standalone = await ScriptedCluster.start(1);
  standalone.answerNext('CLUSTER', new Error('ERR This instance has cluster support disabled'));
  const redis = open(standalone.seeds);
  expect(await redis.pipeline().get('a').get('b').exec()).toEqual(['a', 'b']);
  expect(await redis.nodes()).toMatchObject([{ role: 'primary', slots: [[0, 16_383]] }]);
});

test('nodes() lists each node with its role and slots, and calls that very node', async () => {
  const redis = open(cluster.url, { refreshIntervalMs: 250, name: 'lister' });
  await until(async () => (await redis.nodes('replica')).length === 2);
  const primaries = await redis.nodes('primary');
  expect(primaries.map(({ slots }) => slots)).toEqual([[[0, 8191]], [[8192, 16_383]]]);
  for (const { id, host, port, role, call } of await redis.nodes()) {
    expect(cluster.nodes.find((node) => node.id === id)).toMatchObject({ host, port });
    expect(await call('CLUSTER', 'MYID')).toBe(id);
    expect((await call('ROLE'))[0]).toBe(role === 'primary' ? 'master' : 'slave');
  }
  expect(await connectionsNamed(cluster.nodes, 'lister')).toHaveLength(4);
  expect(await failureOf(primaries[0].call('GET', 'a'))).toMatchObject({ code: 'MOVED' });
  expect(await failureOf(redis.nodes('master'))).toMatchObject({ code: 'INVALID_ARGUMENT' });
});

test('announces the topology, and a listener that throws disturbs nothing', async () => {
  const redis = open(cluster.url);
  const mistake = new Error('in a listener');
  redis.on('topology', () => {
    throw mistake;
  });
  const [maps, thrown] = [record(redis, 'topology'), record(redis, 'listenerError')];
  expect(await redis.set('k', 'v')).toBe('OK');
  expect(maps).toMatchObject([{ primaries: cluster.seeds.slice(0, 2).sort() }]);
  expect(thrown).toEqual([mistake]);
});
