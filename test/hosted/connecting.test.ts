import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Cluster as Adapter } from '../../src/adapters/ioredis';
import { serve, Tunnel } from '../connecting/network';
import { inbox } from '../pubsub/listening';
import { failureOf, record, until } from '../support/observe';
import { numbered, open } from '../support/real-cluster';
import { failingAtFirst, refusing } from './habits';
import { headOf, Relay, type Visit } from './relay';
import { SERVICES } from './services';
import { PASSWORD, useServices } from './stage';

const imitate = useServices();
const SERVERLESS = SERVICES['ElastiCache Serverless'];
const PAIRS = numbered('key', 20).flatMap((key) => [key, 1]);

describe('a lone server that withholds the slot map', () => {
  test.for(['ERR command is not allowed', 'NOPERM no', 'Unsupported'])(
    'is used, if it says %s',
    async (refusal) => {
      await using service = await imitate({ servers: 'single', withheld: ['CLUSTER', 'HELLO'], refusal });
      const redis = service.open();
      expect([await redis.incr('k'), (await redis.health()).healthy]).toEqual([1, true]);
      expect([await redis.keys('*'), (await redis.scanKeys().next()).value]).toEqual([['k'], 'k']);
      expect(service.relay.received('CLUSTER')).toHaveLength(1);
    },
  );

  test('is called a cluster once it redirects, and is used as one once it gives the map', async () => {
    await using service = await imitate({ servers: 'shards', withheld: ['CLUSTER', 'HELLO'] });
    const redis = service.open();
    const { failures } = await failureOf(redis.mset(PAIRS));
    expect(failures[0].error).toMatchObject({ code: 'NOPERM', outcome: 'not-applied' });
    expect(failures[0].error.message).toContain('a cluster whose slot map the user may not read');
    service.relay.habits.withheld = [];
    await vi.waitFor(() => redis.mset(PAIRS), 5000);
  });

  test('does not answer for a cluster that it says it is in', async () => {
    await using service = await imitate({ servers: 'shards', withheld: ['CLUSTER'], refusal: 'NOPERM no' });
    const redis = service.open();
    await redis.ready();
    for (const call of [() => redis.dbsize(), () => redis.flushall(), () => redis.scanKeys().next()])
      expect(await failureOf(call())).toMatchObject({ code: 'NOPERM', outcome: 'not-applied' });
  });

  test('is not what a known cluster becomes', async () => {
    await using service = await imitate({ servers: 'shards' });
    const redis = service.open({ refreshIntervalMs: 250 });
    await redis.mset(PAIRS);
    service.relay.habits.withheld = ['CLUSTER SLOTS'];
    const { length } = service.relay.received('CLUSTER SLOTS');
    await until(() => service.relay.received('CLUSTER SLOTS').length > length + 4);
    expect([await redis.mset(PAIRS), (await redis.nodes()).length]).toEqual(['OK', 4]);
  });
});

describe('a login', () => {
  test.for([
    ['AUTH', 'ERR service is not available', undefined],
    ['AUTH', 'ERR Exceeded limit of IAM Authentication requests', true],
    ['PING', 'ERR service is not available', true],
  ] as const)('is tried again when %s gets %s', async ([name, text, plain]) => {
    await using service = await imitate({
      servers: 'single',
      plain,
      others: [failingAtFirst(name, text, 2)],
    });
    const redis = open(`${plain ? 'redis' : 'rediss'}://:${PASSWORD}@${service.relay.seed}/2`);
    expect(await redis.set('k', 'v')).toBe('OK');
    service.relay.habits.others = [failingAtFirst(name, text, 2)];
    expect(await redis.blpop('none', 0.01)).toBeNull();
  });

  test('that is never let through is named at the deadline', async () => {
    await using service = await imitate({ servers: 'single', withheld: ['AUTH'], refusal: 'ERR not today' });
    const redis = service.open();
    await until(() => service.relay.visits.length > 1);
    const error = await failureOf(redis.with({ timeoutMs: 100 }).get('k'));
    expect(error).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('not today') });
  });

  test('that is wrong fails at once, also where it must come first', async () => {
    await using service = await imitate(SERVERLESS);
    expect((await failureOf(service.open({ password: 'wrong' }).get('k'))).code).toBe('WRONGPASS');
  });

  test('that has lapsed is made again, and no call fails or runs twice', async () => {
    const lapsed = new Set<Visit>();
    const lapsing = refusing('NOAUTH Authentication required.', (_, visit) => lapsed.has(visit));
    await using service = await imitate({ servers: 'shard', plain: true, others: [lapsing] });
    const redis = service.open();
    const script = redis.defineScript("return redis.call('INCR', KEYS[1])");
    const calls = [
      () => redis.incr('k'),
      () => redis.with({ failFast: true }).incr('k'),
      async () => (await redis.multi().incr('k').exec())[0],
      () => script(['k'], []),
      () => redis.call('EVAL', "return redis.call('INCR', KEYS[1])", 1, 'k'),
      async () => (await redis.watch('k', (tx) => tx.multi().incr('k').exec()))[0],
      () => redis.with({ exactlyOnce: true }).incr('k'),
    ];
    for (const call of calls) {
      const before = await call();
      for (const visit of service.relay.visits) lapsed.add(visit);
      expect(await call(), String(call)).toBe(Number(before) + 1);
    }
  });

  test('that has lapsed is made again for cached reads and for subscriptions', async () => {
    const lapsed = new Set<Visit>();
    const lapsing = refusing('NOAUTH Authentication required.', (_, visit) => lapsed.has(visit));
    await using service = await imitate({ servers: 'shard', plain: true, others: [lapsing] });
    const redis = service.open({ cache: true, timeoutMs: 5000 });
    await redis.mset('a', 1, 'b', 2);
    await Promise.all([redis.get('a'), redis.subscribe('old', () => {})]);
    for (const visit of service.relay.visits) lapsed.add(visit);
    expect(await redis.get('b')).toBe('2');
    await redis.subscribe('new', () => {});
    await until(async () => (await redis.publish('old', 'm')) + (await redis.publish('new', 'm')) >= 2);
  });

  test('that the server comes to demand is given by the adapter', async () => {
    const server = await serve();
    await using relay = await Relay.before([server]);
    const adapter = new Adapter([relay.seed], { redisOptions: { password: PASSWORD } });
    onTestFinished(() => adapter.disconnect());
    await adapter.set('k', 'v');
    await server.call('CONFIG', 'SET', 'requirepass', PASSWORD);
    const earlier = [...relay.visits];
    relay.habits.others = [
      refusing('NOAUTH Authentication required.', (_, visit) => earlier.includes(visit)),
    ];
    expect(await adapter.get('k')).toBe('v');
  });
});

test.for([{ withheld: [] }, { withheld: ['HELLO'] }])(
  "clients that only publish, or whose write is hung up on, follow a demoted server's name, with $withheld withheld",
  async ({ withheld }) => {
    const [old, successor] = await Promise.all([serve(), serve()]);
    const habits = SERVICES['ElastiCache, cluster mode off'];
    await using relay = await Relay.before([old, successor], {
      ...habits,
      withheld: [...habits.withheld, ...withheld],
    });
    const endpoint = await Tunnel.to({ port: relay.ports.get(old.port) });
    const publishers = [false, true].map((standalone) => open(endpoint.address, { standalone }));
    const writer = open(endpoint.address);
    await open(successor.url).subscribe('news', inbox());
    await Promise.all([writer.incr('k'), ...publishers.map((redis) => redis.publish('news', 'before'))]);
    await old.call('REPLICAOF', successor.host, successor.port);
    endpoint.target = { port: relay.ports.get(successor.port) };
    expect(await failureOf(writer.incr('k'))).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
    expect(await writer.incr('k')).toBe(1);
    for (const redis of publishers) await until(async () => (await redis.publish('news', 'after')) === 1);
  },
);

test('where nodes share an address, what must reach them all is refused before it is sent', async () => {
  await using service = await imitate({ servers: 'shards' });
  const { relay, servers } = service;
  for (const { port } of servers) relay.ports.set(port, relay.ports.get(servers[0].port));
  const redis = service.open();
  for (const call of [() => redis.flushall(), () => redis.dbsize(), () => redis.scanKeys().next()]) {
    const error = await failureOf(call());
    expect(error).toMatchObject({ code: 'UNSUPPORTED', outcome: 'not-applied' });
    expect(error.message).toContain(`several announce ${relay.seed}`);
  }
  expect(relay.received('FLUSHALL')).toEqual([]);
  expect(await redis.call('SCRIPT', 'LOAD', 'return 1')).toHaveLength(40);
});

test('a replica that withholds ROLE is asked once', async () => {
  await using service = await imitate({ servers: 'shard', withheld: ['ROLE'] });
  const redis = service.open({ readFrom: 'replica' });
  await until(async () => (await redis.get('k')) === null && service.relay.received('HELLO').length > 6);
  expect(service.relay.received('ROLE')).toHaveLength(1);
});

describe('a reader port', () => {
  test.for(['is closed', 'drops what it is sent'])('that %s holds nothing up', async (how) => {
    await using service = await imitate(SERVERLESS);
    const { relay, servers } = service;
    relay.shut(servers[1]);
    // A name that is never resolved stands for a dial that is never answered.
    let dials = 0;
    const lookup = (_, __, done) => {
      dials++;
      if (how === 'is closed') setImmediate(done, null, [{ address: '127.0.0.1', family: 4 }]);
    };
    const redis = service.open({
      tls: { lookup } as never,
      mapAddress: ({ port }) =>
        port === relay.ports.get(servers[1].port) ? { host: 'reader.test', port } : undefined,
      refreshIntervalMs: 250,
    });
    await redis.set('k', 'v');
    await until(() => relay.received('CLUSTER SLOTS').length > 4);
    expect(dials).toBe(1);
    const start = performance.now();
    expect((await redis.health({ timeoutMs: 5000 })).healthy).toBe(true);
    expect(await redis.with({ readFrom: 'replica' }).get('k')).toBe('v');
    expect(await redis.call('SCRIPT', 'LOAD', 'return 1')).toHaveLength(40);
    expect(performance.now() - start).toBeLessThan(3000);
    expect((await failureOf(redis.call('PUBSUB', 'NUMSUB', 'news'))).code).toBe('UNREACHABLE');
  });
});

test('where scripts and CLIENT LIST are withheld, a dead socket is soon replaced, and a pause closes nothing', async () => {
  await using service = await imitate({ servers: 'shards', withheld: ['EVAL', 'CLIENT'] });
  const redis = service.open();
  await redis.mset(PAIRS);
  const downs = record(redis, 'nodeDown');
  await Promise.all(service.servers.map((server) => server.call('CLIENT', 'PAUSE', 2000, 'WRITE')));
  expect([await redis.mset(PAIRS), downs]).toEqual(['OK', []]);
  service.relay.silence();
  expect(await redis.with({ idempotent: true, timeoutMs: 5000 }).mset(PAIRS)).toBe('OK');
});

test('no command that the client puts together is over a limit of 3,999 arguments', async () => {
  await using service = await imitate(SERVERLESS);
  const redis = service.open();
  const members = Array.from({ length: 500 }, (_, i) => i);
  const writes = numbered('{one}set', 20).map((key) =>
    redis.with({ exactlyOnce: true }).sadd(key, ...members),
  );
  expect(await Promise.all(writes)).toEqual(Array(20).fill(500));
  expect(await redis.mget(numbered('many', 5000))).toHaveLength(5000);
  await redis.subscribe(numbered('channel', 5000), () => {});
  expect(service.relay.log.filter(({ length }) => length > 3999).map(headOf)).toEqual([]);
});

test('connections that a service closes for being idle cost no call', async () => {
  await using service = await imitate({ ...SERVICES['Azure Managed Redis, OSS policy'], idleMs: 400 });
  const redis = service.open();
  const write = () => Promise.all([redis.incr('a'), redis.watch('b', (tx) => tx.multi().incr('b').exec())]);
  await write();
  await until(() => service.relay.openConnections === 0);
  expect(await write()).toEqual([2, [2]]);
});
