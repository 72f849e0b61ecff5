import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, connect as dial, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import Parser from 'redis-parser';
import { expect, onTestFinished, test } from 'vitest';
import { keySlot, type View } from '../../src';
import { startServer } from '../../src/testing';
import { until, watchSettling } from '../support/observe';
import { holdSlotOf, numbered, open, ownCluster } from '../support/real-cluster';
import { ledgersOn, upTo } from './ledgers';

type Rewrite = (command: string[]) => string[];

/** Relays to some servers, which change each command on its way. `EVALSHA` is given to `rewrite` as `EVAL`. */
async function imitate(servers: { port: number }[], rewrite: Rewrite, standalone = false) {
  const sources = new Map<string, string>();
  const links = new Map<Socket, Socket>();
  /** The keys that each script with a ledger declared. */
  const declared: string[][] = [];
  const relay = (port: number) => (client: Socket) => {
    const server = dial(port, '127.0.0.1').on('error', () => {});
    const returnReply = (command: string[]) => {
      const [word, source] = command;
      if (word === 'EVAL') sources.set(createHash('sha1').update(source).digest('hex'), source);
      if (word === 'EVALSHA') command.splice(0, 2, 'EVAL', sources.get(source));
      if (command[1]?.includes('cmsgpack.pack')) declared.push(command.slice(3, 3 + Number(command[2])));
      const words = rewrite(command).map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`);
      server.write(`*${words.length}\r\n${words.join('')}`);
    };
    const parser = new Parser({ returnReply, returnError: () => {} });
    links.set(client, server);
    client.on('data', (chunk) => parser.execute(chunk)).on('error', () => {});
    client.on('close', () => links.delete(client) && server.end());
    server.pipe(client);
  };
  const ports = new Map<number, number>();
  for (const { port } of servers) {
    const listener = createServer({ noDelay: true }, relay(port));
    onTestFinished(() => void listener.close());
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    ports.set(port, (listener.address() as AddressInfo).port);
  }
  /** Loses the replies to these calls, and then ends the connections. */
  async function cutting<T>(calls: () => Promise<T>): Promise<T> {
    const cut = [...links];
    for (const [, server] of cut) server.unpipe().resume();
    const result = calls();
    await sleep(50);
    for (const [client] of cut) client.destroy();
    return result;
  }
  const mapAddress = ({ host, port }) => ({ host, port: ports.get(port) });
  const redis = open(mapAddress({ host: '127.0.0.1', port: servers[0].port }), {
    exactlyOnce: true,
    standalone,
    mapAddress,
  });
  return { redis, cutting, declared };
}

async function ownServer() {
  const server = await startServer();
  onTestFinished(() => server.stop());
  return server;
}

const KEYS = numbered('spread', 40);

async function expectExactlyOnce({ redis, cutting }: { redis: View; cutting }) {
  const count = () => Promise.all([...KEYS, ...KEYS].map((key) => redis.incr(key)));
  const counted = (from: number) => [...KEYS.map(() => from), ...KEYS.map(() => from + 1)];
  expect(await count()).toEqual(counted(1));
  expect(await cutting(count)).toEqual(counted(3));
  expect(await cutting(() => redis.multi().incr(KEYS[0]).incr(KEYS[0]).exec())).toEqual([5, 6]);
  expect(await redis.mget(KEYS)).toEqual(['6', ...KEYS.slice(1).map(() => '4')]);
}

const slotsOf = (keys: string[]) => new Set(keys.map(keySlot)).size;
const answer = (lua: string) => ['EVAL', `return ${lua}`, '0'];

/** As a proxy does, which sees only the keys that a script declares. */
const refusingCrossSlot: Rewrite = (command) =>
  command[0] === 'EVAL' && slotsOf(command.slice(3, 3 + Number(command[2]))) > 1
    ? answer("{ err = 'CROSSSLOT Keys in request do not hash to the same slot' }")
    : command;

const FORBIDDING = `
local real, declared = redis, {}
for _, key in ipairs(KEYS) do declared[key] = true end
local function guarded(call)
  return function(name, key, ...)
    if name ~= 'COMMAND' and not declared[key] then return { err = 'ERR script tried accessing an undeclared key' } end
    return call(name, key, ...)
  end
end
local redis = { call = guarded(real.call), pcall = guarded(real.pcall) }
`;

test('on a cluster that forbids undeclared keys, each slot has a ledger, and a half-migrated one is waited for', async () => {
  const cluster = await ownCluster({});
  const forbid: Rewrite = (command) =>
    command[0] === 'EVAL' ? command.with(1, FORBIDDING + command[1]) : command;
  const imitated = await imitate(cluster.nodes, forbid);
  const { redis } = imitated;
  await expectExactlyOnce(imitated);

  await redis.mset({ '{h}stays': 0, '{h}moved': 0 });
  const { release } = await holdSlotOf(cluster, '{h}', ['{h}moved']);
  expect(await redis.incr('{h}moved')).toBe(1);
  const calls = Promise.all(upTo(3).flatMap(() => [redis.incr('{h}stays'), redis.incr('{h}new')]));
  const hasSettled = watchSettling(calls);
  expect([await redis.get('{h}moved'), hasSettled()]).toEqual(['1', false]);
  await release();
  expect(await calls).toEqual([1, 1, 2, 2, 3, 3]);
  await redis.close();
  expect(await ledgersOn(...cluster.nodes)).toEqual([]);
});

test('on a cluster that does not check keys inside a script, every key is declared', async () => {
  const shards = [await ownServer(), await ownServer()];
  const ranges = shards.map(
    ({ port }, i) => `{ ${i * 8192}, ${i * 8192 + 8191}, { '127.0.0.1', ${port}, 'shard${i}' } }`,
  );
  const imitated = await imitate(shards, (command) => {
    if (command.join(' ') === 'CLUSTER SLOTS') return answer(`{ ${ranges} }`);
    return command[0] === 'ASKING' ? answer("{ ok = 'OK' }") : refusingCrossSlot(command);
  });
  await expectExactlyOnce(imitated);
  expect(imitated.declared.filter((keys) => keys.length < 2 || slotsOf(keys) > 1)).toEqual([]);
});

test.each(
  [false, true].flatMap((standalone) => [
    ['takes keys of any slots has one ledger', standalone, (command) => command, 1],
    ['is a proxy that wants one slot has a ledger for each', standalone, refusingCrossSlot, slotsOf(KEYS)],
  ]),
)(
  'a standalone server that %s, and is told every key (option: %s)',
  async (_, standalone, rewrite, ledgers) => {
    const server = await ownServer();
    const imitated = await imitate([server], rewrite, standalone);
    await expectExactlyOnce(imitated);
    await Promise.all(KEYS.map((key) => imitated.redis.del(key)));
    expect(imitated.declared.filter((keys) => keys.length < 2)).toEqual([]);
    await until(async () => (await ledgersOn(server)).length === ledgers);
  },
);

test('with standalone, a write across slots runs once', async () => {
  const { redis, cutting } = await imitate([await ownServer()], (command) => command, true);
  await redis.mset({ a: 1, b: 2 });
  expect(await cutting(() => redis.multi().incr('a').incr('b').exec())).toEqual([2, 3]);
  expect(await cutting(() => redis.del('a', 'b'))).toBe(2);
});

test('with standalone, a write across slots that a proxy refuses fails alone', async () => {
  const { redis } = await imitate([await ownServer()], refusingCrossSlot, true);
  await redis.incr('{a}1');
  const calls = [redis.incr('{a}1'), redis.mset({ '{a}2': 1, b: 1 }), redis.incr('{a}3')];
  expect(await Promise.allSettled(calls)).toMatchObject([
    { value: 2 },
    { reason: { code: 'CROSSSLOT', outcome: 'not-applied' } },
    { value: 1 },
  ]);
});
