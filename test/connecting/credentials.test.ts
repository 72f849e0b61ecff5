import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { warm } from '../cache/caching';
import { CLEAN, WriteLoad } from '../support/load';
import { failureOf, printed, record, until } from '../support/observe';
import { connect, connectionsNamed, open, shareCluster } from '../support/real-cluster';
import { ScriptedCluster } from '../support/scripted-cluster';
import { succeeds } from './network';

const PASSWORD = 'p@ss/w:rd,#1 ü%';
let cluster: TestCluster;
shareCluster(
  (started) => {
    cluster = started;
  },
  { primaries: 2, replicas: 1, password: PASSWORD },
);

const everywhere = (...command: string[]) => Promise.all(cluster.nodes.map((node) => node.call(...command)));

async function addUser(username: string) {
  const password = randomUUID();
  await everywhere('ACL', 'SETUSER', username, 'on', `>${password}`, '~*', '&*', '+@all');
  return { username, password };
}

const usersOf = async (name: string) =>
  (await connectionsNamed(cluster.nodes, name)).map((line) => / user=(\S+)/.exec(line)?.[1]);

test('sends a password that ends in a newline as it is, and says so if it is refused', async () => {
  const [seed] = cluster.seeds as [string];
  const password = `${PASSWORD}\n`;
  for (const options of [{ password }, { credentials: () => ({ password }) }]) {
    const error = await failureOf(open(seed, options).ping());
    expect(error).toMatchObject({ code: 'WRONGPASS', message: expect.stringContaining('ends in a newline') });
    expect(printed(error)).not.toContain(PASSWORD);
  }
  await everywhere('ACL', 'SETUSER', 'lines', 'on', `>${password}`, '+@all');
  expect(await open(seed, { username: 'lines\r\n', password }).call('ACL', 'WHOAMI')).toBe('lines');
});

test('logs in by URL, by options and by function', async () => {
  const user = await addUser('ada');
  const [seed] = cluster.seeds as [string];
  const whoami = (...args: Parameters<typeof open>) => open(...args).call('ACL', 'WHOAMI');
  expect(await whoami(cluster.url)).toBe('default');
  expect(await whoami(seed, { password: PASSWORD })).toBe('default');
  expect(await whoami(`redis://ada:${user.password}@${seed}`)).toBe('ada');
  expect(await whoami(cluster.url, user)).toBe('ada');
  expect(await whoami(seed, { credentials: async () => user })).toBe('ada');
  expect(await whoami(`redis://ada@${seed}`, { credentials: () => ({ password: user.password }) })).toBe(
    'ada',
  );
});

test.for([
  ['a list from the environment', (a: string, b: string) => ` ${a} , ${b},`],
  ['a port as a string', (a: string) => ({ host: '127.0.0.1', port: a.split(':')[1] as string })],
  ['/0', (a: string) => `redis://${a}/0`],
  ['a trailing slash', (a: string) => `redis://${a}/`],
  ['an upper-case scheme', (a: string) => `REDIS://${a}`],
  ['a line end', (a: string) => `redis://${a}\n`],
  [
    'a list of URLs with passwords',
    (_: string, b: string) => `${cluster.url}, ${cluster.url.replace(/@.*/, `@${b}`)}`,
  ],
] as const)('takes %s as the clean form', async ([, typed]) => {
  const redis = open(typed(...(cluster.seeds as [string, string])), { password: PASSWORD });
  expect(await redis.nodes()).toHaveLength(4);
});

test('a rotation to another user under load gives no error, on shared, leased and replica connections', async () => {
  let current = await addUser('blue');
  const options = { name: 'rotating', credentials: async () => current, credentialsRefreshMs: 100 };
  const redis = open(cluster.seeds, options);
  const downs = record(redis, 'nodeDown');
  const load = new WriteLoad(redis, 'rotation');
  let rounds = 0;
  let running = true;
  const others = (async () => {
    for (; running; rounds++) {
      await Promise.all([redis.blpop('queue', 5), redis.rpush('queue', 'job')]);
      await redis.watch('watched', (tx) => tx.multi().incr('watched').exec());
      await redis.with({ readFrom: 'replica' }).get('watched');
    }
  })();
  await until(() => rounds > 5);

  current = await addUser('green');
  await until(async () => !(await usersOf('rotating')).includes('blue'));
  await everywhere('ACL', 'DELUSER', 'blue');
  const target = rounds + 5;
  await Promise.race([others, until(() => rounds > target)]);
  running = false;
  await others;
  expect(await load.audit(cluster)).toMatchObject(CLEAN);
  expect([...load.errors, ...downs]).toEqual([]);
  expect(await redis.get('watched')).toBe(String(rounds));
});

test('a renewal leaves a blocked call alone, and its connection is not used again with the old login', async () => {
  let current = await addUser('before');
  const redis = open(cluster.seeds, {
    name: 'blocked',
    credentials: () => current,
    credentialsRefreshMs: 50,
  });
  const popped = redis.blpop('patient', 0);
  await until(async () => String(await connectionsNamed(cluster.nodes, 'blocked')).includes('cmd=blpop'));
  current = await addUser('after');
  await until(async () => (await usersOf('blocked')).filter((user) => user === 'before').length === 1);
  await redis.rpush('patient', 'job');
  expect(await popped).toEqual(['patient', 'job']);
  await everywhere('ACL', 'SETUSER', 'before', '-@all');
  expect(await redis.blpop('patient', 0.01)).toBeNull();
});

test('a subscription and the cache log in again in place, so a rotation costs no gap', async () => {
  let current = await addUser('old');
  const options = { name: 'listening', credentials: () => current, credentialsRefreshMs: 100 };
  const redis = open(cluster.seeds, options);
  const heard: unknown[] = [];
  const gaps: unknown[] = [];
  await redis.subscribe('news', (message) => heard.push(message), { onGap: (names) => gaps.push(names) });
  await redis.with({ cache: true }).get('cached');
  current = await addUser('new');
  await expect.poll(() => usersOf('listening'), { timeout: 5000 }).not.toContain('old');
  await Promise.all(cluster.nodes.map((node) => node.call('ACL', 'DELUSER', 'old')));
  await redis.publish('news', 'again');
  await until(() => heard.length > 0);
  await redis.set('cached', 'new');
  await warm(redis, () => redis.with({ cache: true }).get('cached'));
  expect(gaps).toEqual([]);
});

test('a renewal that fails leaves the connections working, and a later one succeeds', async () => {
  const first = await addUser('first');
  let give = async () => first;
  let asked = 0;
  const credentials = () => {
    asked++;
    return give();
  };
  const redis = await connect(cluster, { name: 'renewing', credentials, credentialsRefreshMs: 20 });
  for (give of [
    () => Promise.reject(new Error('the vault is sealed')),
    async () => ({ ...first, password: randomUUID() }),
    () => new Promise<never>(() => {}),
  ]) {
    const target = asked + 3;
    await until(() => asked > target);
    expect(await redis.mget('a', 'b')).toEqual([null, null]);
  }
  const second = await addUser('second');
  give = async () => second;
  await until(async () => !(await usersOf('renewing')).includes('first'));
  await redis.close();
  const atClose = asked;
  await sleep(100);
  expect(asked).toBe(atClose);
});

test('reports a wrong password before the deadline, and recovers once the server knows it', async () => {
  const redis = open(cluster.seeds, { username: 'late', password: 'early' });
  for (const call of [() => redis.set('k', 'v'), () => redis.ready(), () => redis.blpop('k', 1)]) {
    const error = await failureOf(call());
    expect(error).toMatchObject({ code: 'WRONGPASS', outcome: 'not-applied' });
    expect(error.message).toMatch(/127\.0\.0\.1:\d+/);
  }
  await everywhere('ACL', 'SETUSER', 'late', 'on', '>early', '~*', '+@all');
  await until(() => succeeds(redis.mget('a', 'b')));
});

test.for(['get', 'mget', 'blpop', 'watch', 'ping', 'dbsize', 'scanKeys', 'module'] as const)(
  'reports to %s a password that was withdrawn while the client ran, and recovers',
  async (kind) => {
    const user = await addUser(kind);
    const redis = await connect(cluster, { ...user, timeoutMs: 6000 });
    const call = {
      get: () => redis.get('a'),
      mget: () => redis.mget('a', 'b'),
      blpop: () => redis.blpop('a', 0.01),
      watch: () => redis.watch('a', (tx) => tx.get('a')),
      ping: () => redis.ping(),
      dbsize: () => redis.dbsize(),
      scanKeys: () => redis.scanKeys().next(),
      module: () => redis.call('NO.SUCH', 'a'),
    }[kind];
    const downs = record(redis, 'nodeDown');
    await everywhere('ACL', 'DELUSER', kind);
    await until(() => downs.length >= 4);
    expect((await failureOf(call())).code).toBe('WRONGPASS');
    await everywhere('ACL', 'SETUSER', kind, 'on', `>${user.password}`, '~*', '+@all');
    await until(() => succeeds(redis.get('a')));
  },
);

test('reports a credentials function that fails, and recovers once it works', async () => {
  let give = (): unknown => Promise.reject(new Error('the vault is sealed'));
  const redis = open(cluster.seeds, { credentials: () => give() as never });
  const error = await failureOf(redis.get('k'));
  expect(error).toMatchObject({ code: 'CREDENTIALS', message: expect.stringContaining('vault is sealed') });
  give = () => PASSWORD;
  await until(async () => (await failureOf(redis.get('k'))).message.includes('must give'));
  give = () => sleep(700, { password: PASSWORD });
  await until(() => succeeds(redis.get('k')));
});

test('shows no secret in errors, events, stats(), inspect or JSON', async () => {
  const good = await addUser('discreet');
  const bad = { username: 'discreet', password: randomUUID() };
  const seen: unknown[] = [];
  for (const user of [good, bad]) {
    for (const redis of [
      open(`redis://${user.username}:${user.password}@${cluster.seeds[0]}`),
      open(cluster.seeds, user),
      open(cluster.seeds, { credentials: () => user }),
    ]) {
      seen.push(redis, redis.with({}), redis.pipeline(), redis.scanKeys());
      seen.push((['topology', 'nodeUp', 'nodeDown', 'retry'] as const).map((name) => record(redis, name)));
      seen.push(await failureOf(redis.call('AUTH', user.username, user.password)));
      seen.push(await failureOf(redis.call('ACL', 'SETUSER', 'other', `<${user.password}`)));
      seen.push(await failureOf(redis.call('MISSPELT', user.password)));
      seen.push(await redis.nodes().catch((error) => error), redis.stats());
    }
  }
  const text = printed(seen) + JSON.stringify(seen);
  expect(text).toContain('WRONGPASS');
  expect(
    text.split('\n').filter((line) => line.includes(good.password) || line.includes(bad.password)),
  ).toEqual([]);
});

test('shows no password that a server without AUTH repeats in its error', async () => {
  const scripted = await ScriptedCluster.start(1);
  scripted.script = ({ name, args }) =>
    name === 'AUTH'
      ? new Error(`ERR unknown command 'AUTH', with args beginning with: '${args[0]}' `)
      : undefined;
  const redis = open(scripted.seeds, { password: 'sesame' });
  const downs = record(redis, 'nodeDown');
  const error = await failureOf(redis.get('k'));
  expect(error.message).toContain('unknown command');
  expect(printed([error, downs])).not.toContain('sesame');
});
