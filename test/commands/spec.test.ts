import { describe, expect, test } from 'vitest';
import { blockingMs, commandNames, keyPositions, lookup, resolve, specFromServer } from '../../src/commands';
import { table } from '../../src/commands/table';

function parse(line) {
  const [word, ...args] = line.split(' ');
  return [resolve(lookup(word), args), args];
}
const specOf = (line) => parse(line)[0];
const everyCommand = Object.keys(table)
  .map(lookup)
  .flatMap((spec) => [spec, ...(spec.subcommands?.values() ?? [])]);

describe('lookup', () => {
  test('takes any letter case', () => {
    expect(lookup('hGetAll')).toMatchObject({ name: 'HGETALL', singleKey: true, shape: 'record' });
    expect(lookup('hgetall')).toBe(lookup('HGETALL'));
  });

  test.each(['', 'nosuch', 'constructor', '__proto__', 'object encoding', 'ſet'])(
    'does not know %j',
    (word) => {
      expect(lookup(word)).toBeUndefined();
    },
  );

  test('finds a subcommand given as text or bytes', () => {
    const spec = resolve(lookup('object'), [new TextEncoder().encode('xencoding').subarray(1), 'k']);
    expect(spec).toMatchObject({
      name: 'OBJECT ENCODING',
      word: 'OBJECT',
      readOnly: true,
      singleKey: false,
    });
    expect(specOf('OBJECT Encoding k')).toBe(spec);
  });

  test('is cautious about an unknown subcommand', () => {
    expect(specOf('config novel')).toMatchObject({
      name: 'CONFIG',
      retryable: false,
      fanOut: { to: 'one' },
    });
    expect(specOf('client novel').unsupportedReason).toMatch(/spelling/);
  });

  test('gives a method name to commands that can be sent, and to no others', () => {
    expect(commandNames).toEqual(expect.arrayContaining(['get', 'client', 'eval_ro', 'delifeq', 'vadd']));
    for (const name of ['multi', 'exec', 'subscribe', 'select', 'restore-asking']) {
      expect(commandNames).not.toContain(name);
    }
  });
});

describe('resending', () => {
  test.each(['get', 'xread', 'eval_ro', 'ping', 'time', 'dbsize', 'keys', 'script exists', 'cluster slots'])(
    '%s is retryable',
    (line) => expect(specOf(line).retryable).toBe(true),
  );

  test.each([
    'set',
    'getex',
    'sort',
    'eval',
    'fcall',
    'publish',
    'spublish',
    'xreadgroup',
    'flushall',
    'acl log',
  ])('%s is not', (line) => expect(specOf(line).retryable).toBe(false));
});

describe('commands that would hurt other callers', () => {
  test.each([
    ['select', 'URL'],
    ['monitor', 'redis-cli'],
    ['multi', 'multi()'],
    ['exec', 'multi()'],
    ['discard', 'multi()'],
    ['watch', 'watch(keys'],
    ['unwatch', 'watch(keys'],
    ['subscribe', 'subscribe(channels'],
    ['psubscribe', 'psubscribe(patterns'],
    ['ssubscribe', 'ssubscribe(channels'],
    ['unsubscribe', 'unsubscribe()'],
    ['punsubscribe', 'unsubscribe()'],
    ['sunsubscribe', 'unsubscribe()'],
    ['client reply', 'pipeline()'],
    ['client tracking', 'cache option'],
    ['client setname', 'name option'],
    ['client no-touch', 'redis-cli'],
    ['reset', 'close()'],
    ['quit', 'close()'],
    ['hello', 'password'],
    ['auth', 'password'],
    ['asking', 'redirect'],
    ['readonly', 'readFrom'],
    ['readwrite', 'readFrom'],
    ['sync', 'redis-cli'],
    ['psync', 'redis-cli'],
    ['replconf', 'redis-cli'],
    ['script debug', 'redis-cli'],
  ])('%s is refused, naming %s', (line, advice) => {
    expect(specOf(line).unsupportedReason).toContain(line.toUpperCase());
    expect(specOf(line).unsupportedReason).toContain(advice);
  });

  test('their harmless neighbours are not', () => {
    for (const line of ['client list', 'script load', 'publish'])
      expect(specOf(line).unsupportedReason).toBeUndefined();
  });
});

describe('commands without keys', () => {
  test.each([
    ['dbsize', 'primaries', 'sum'],
    ['keys', 'primaries', 'concat'],
    ['flushall', 'primaries', 'same'],
    ['randomkey', 'primaries', 'random'],
    ['script load', 'all', 'same'],
    ['script exists', 'primaries', 'every'],
    ['script kill', 'primaries', 'anySuccess'],
    ['function load', 'primaries', 'same'],
    ['config set', 'all', 'same'],
    ['pubsub channels', 'all', 'union'],
    ['pubsub numsub', 'all', 'sumPairs'],
  ])('%s goes to %s, merged as %s', (line, to, merge) => {
    expect(specOf(line).fanOut).toEqual({ to, merge });
  });

  test.each([
    ['info', 'nodes()'],
    ['scan', 'scanKeys()'],
    ['client list', 'nodes()'],
    ['config get', 'nodes()'],
    ['shutdown', 'nodes()'],
    ['cluster setslot', 'nodes()'],
    ['cluster countkeysinslot', 'nodes()'],
    ['wait', 'pipeline()'],
  ])('%s has no single answer, and points to %s', (line, advice) => {
    expect(specOf(line).fanOut).toEqual({ to: 'one', advice: expect.stringContaining(advice) });
  });

  // A regenerated table fails this until someone has decided about its new commands.
  test('only these are left to any node', () => {
    const anywhere = everyCommand
      .filter(
        ({ keys, fanOut, unsupportedReason, name }) =>
          !keys.length && !fanOut && !unsupportedReason && !name.endsWith(' HELP'),
      )
      .map(({ name }) => name);
    expect(anywhere.join(', ')).toMatchInlineSnapshot(
      `"ACL CAT, ACL GENPASS, ACL WHOAMI, CLUSTER INFO, CLUSTER KEYSLOT, CLUSTER NODES, CLUSTER REPLICAS, CLUSTER SHARDS, CLUSTER SLAVES, CLUSTER SLOTS, COMMAND, COMMAND COUNT, COMMAND DOCS, COMMAND GETKEYS, COMMAND GETKEYSANDFLAGS, COMMAND INFO, COMMAND LIST, ECHO, FUNCTION DUMP, FUNCTION LIST, LOLWUT, OBJECT, PING, PUBLISH, SCRIPT SHOW, TIME, XGROUP, XINFO"`,
    );
  });
});

describe('blockingMs', () => {
  test.each([
    ['get k', undefined],
    ['blpop a b 1.5', 1500],
    ['brpop a 0', Infinity],
    ['bzpopmin a 0.0', Infinity],
    ['blmove a b LEFT RIGHT 0.0001', 1],
    ['blmpop 2 1 a LEFT COUNT 9', 2000],
    ['bzmpop 0 1 a MIN', Infinity],
    ['wait 1 250', 250],
    ['xread COUNT 1 block 250 STREAMS a $', 250],
    ['xread BLOCK 1 BLOCK 0 STREAMS a $', Infinity],
    ['xread STREAMS BLOCK 0', undefined],
    ['xreadgroup GROUP BLOCK 0 STREAMS a >', undefined],
    ['xreadgroup GROUP STREAMS c BLOCK 7 STREAMS a >', 7],
    ['blpop a soon', 0],
    ['blpop a -1', 0],
    ['blpop', 0],
  ])('%s: %s', (line, ms) => {
    expect(blockingMs(...parse(line))).toBe(ms);
  });

  test('reads a timeout of any argument type', () => {
    for (const timeout of [2, 2n, Buffer.from('2')])
      expect(blockingMs(lookup('blpop'), ['k', timeout])).toBe(2000);
  });

  test('knows the timeout of every blocking command in the table', () => {
    expect(everyCommand.filter(({ blocking }) => blocking?.at === 'unknown')).toEqual([]);
  });
});

describe("a module's command", () => {
  test('is routed by the short entry of Redis 6.2', () => {
    const spec = specFromServer(['json.mget', -3, ['readonly'], 1, -2, 1, []]);
    expect(spec).toMatchObject({ word: 'JSON.MGET', retryable: true, singleKey: false });
    expect(keyPositions(spec, ['a', 'b', '$'])).toEqual([0, 1]);
  });

  test('has its keys found behind a keyword', () => {
    const begin = ['type', 'keyword', 'spec', ['keyword', 'from', 'startfrom', 1]];
    const find = ['type', 'range', 'spec', ['lastkey', -1, 'keystep', 1, 'limit', 0]];
    const keySpec = ['flags', [], 'begin_search', begin, 'find_keys', find];
    const spec = specFromServer(['m.pick', -1, ['write'], 0, 0, 0, [], [], [keySpec], []]);
    expect(keyPositions(spec, ['x', 'From', 'a', 'b'])).toEqual([2, 3]);
    expect(keyPositions(spec, ['x'])).toEqual([]);
  });

  test('counts as blocking, with no time added, if the server flags it so', () => {
    expect(blockingMs(specFromServer(['m.take', 3, ['write', 'blocking'], 1, 1, 1]), ['k', 5])).toBe(0);
  });

  test('is not resent if it has no key, since it may be advancing a cursor', () => {
    expect(specFromServer(['ft.cursor', -2, ['readonly'], 0, 0, 0]).retryable).toBe(false);
  });
});
