import { runInNewContext } from 'node:vm';
import { describe, expect, test } from 'vitest';
import { expand, lookup } from '../../src/commands';

const expanded = (word, ...args) => expand(lookup(word), args);
const bytes = Buffer.from('bytes');

function failure(word, ...args) {
  try {
    expanded(word, ...args);
  } catch (error) {
    return error;
  }
  throw new Error(`${word} accepted the arguments`);
}

test('plain arguments are given back as they are, without a copy', () => {
  const args = ['k', bytes, new Uint8Array(1), 1, 2n];
  expect(expand(lookup('rpush'), args)).toBe(args);
});

describe('an array stands for a list', () => {
  test.each([
    ['del', ['a', bytes]],
    ['sadd', 'k', [1, 2n, 'c']],
    ['hset', 'k', ['f', 'v']],
    ['blpop', ['a', 'b'], 0],
    ['blmpop', 0, 2, ['a', 'b'], 'LEFT', 'COUNT', 2],
    ['zadd', 'k', [1, 'a']],
    ['zadd', 'nx', 'ch', 'NX', [1, 'a']],
    ['geoadd', 'k', 'NX', [1, 2, 'a']],
    ['zunionstore', 'd', 2, ['a', 'b'], 'weights', [1, 2], 'AGGREGATE', 'MIN'],
    ['eval', 'lua', 2, ['a', 'b'], ['x']],
    ['eval', 'lua', 1, 'a', ['x', 'y']],
    ['eval', 'lua', 0, [], ['x']],
    ['eval', 'lua', 0, ['x']],
    ['xread', 'COUNT', 1, 'STREAMS', ['a', 'b'], ['0', '$']],
    ['hexpire', 'k', 60, 'NX', 'FIELDS', 2, ['f', 'g']],
    ['script', 'exists', ['a', 'b']],
    ['pfadd', 'k', []],
  ])('%s (%#)', (word, ...args) => {
    expect(expanded(word, ...args)).toEqual(args.flat());
  });

  test('of a million items', () => {
    const items = Array.from({ length: 1_000_000 }, (_, i) => i);
    const flat = expanded('rpush', 'k', items);
    expect([flat.length, flat[1], flat.at(-1)]).toEqual([1_000_001, 0, 999_999]);
  });
});

describe.each([
  ['an object', { f: 'v', g: bytes }],
  ['an object without a prototype', Object.assign(Object.create(null), { f: 'v', g: bytes })],
  ['a Map', new Map(Object.entries({ f: 'v', g: bytes }))],
  ["another realm's object", runInNewContext("({ f: 'v', g: bytes })", { bytes })],
  ["another realm's Map", runInNewContext("new Map([['f', 'v'], ['g', bytes]])", { bytes })],
])('%s stands for pairs', (_, pairs) => {
  test.each([
    'hset k',
    'hmset k',
    'mset',
    'msetnx',
    'config set',
    'xadd k *',
    'xadd k NOMKSTREAM maxlen ~ 100 LIMIT 10 1-1',
    'xadd maxlen MINID 5 *',
    'hsetex k EX 60 FIELDS 2',
  ])('in %s', (line) => {
    const [word, ...args] = line.split(' ');
    expect(expanded(word, ...args, pairs)).toEqual([...args, 'f', 'v', 'g', bytes]);
  });
});

test('options may follow the pairs of MSETEX', () => {
  expect(expanded('msetex', 1, { a: 1 }, 'EX', 60)).toEqual([1, 'a', 1, 'EX', 60]);
});

test('a field named __proto__ is a field like any other', () => {
  expect(expanded('hset', 'k', JSON.parse('{"__proto__":"v"}'))).toEqual(['k', '__proto__', 'v']);
});

describe('anything else is refused, with its place named and its value not', () => {
  class User {
    name = 'secret';
  }
  const list = ['secret'];
  const object = { secret: 'secret' };

  test.each([
    ['Argument 1 of GET', 'get', list],
    ['Argument 2 of SET', 'set', 'k', list],
    ['Argument 2 of SET', 'set', 'k', object],
    ['Argument 3 of HSET', 'hset', 'k', 'f', {}],
    ['Argument 3 of HSET', 'hset', 'k', 'f', list],
    ['Argument 2 of HSET', 'hset', 'k', object, 'v'],
    ['Argument 2 of HSET', 'hset', 'k', new User()],
    ['Argument 2 of HSET', 'hset', 'k', new Date()],
    ['Argument 2 of HSET', 'hset', 'k', Promise.resolve(object)],
    ['Argument 2 of SADD', 'sadd', 'k', new Set(list)],
    ['Argument 2 of SADD', 'sadd', 'k', object],
    ['Argument 1 of SADD', 'sadd', list, 'a'],
    ['Argument 3 of RPUSH', 'rpush', 'k', 'a', list],
    ['Argument 2 of RPUSH', 'rpush', 'k', list, list],
    ['Argument 2 of RPUSH', 'rpush', 'k', [], list],
    ['Argument 2 of ZADD', 'zadd', 'k', object],
    ['Argument 3 of ZADD', 'zadd', 'k', 1, list],
    ['Argument 4 of XADD', 'xadd', 'k', '*', 'f', list],
    ['Argument 2 of XADD', 'xadd', 'k', object],
    ['Argument 5 of EVAL', 'eval', 'lua', 1, 'k', 'a', list],
    ['Argument 2 of BLPOP', 'blpop', 'k', list],
    ['Argument 3 of CONFIG SET', 'config', 'SET', 'save', list],
    ['Item 2 of argument 2 of RPUSH', 'rpush', 'k', ['a', list]],
    ['Item 1 of argument 2 of HSET', 'hset', 'k', [['f', 'secret']]],
    ['Item 2 of argument 1 of DEL', 'del', ['a', undefined]],
    ['Entry 2 of argument 2 of HSET', 'hset', 'k', { a: 1, secret: object }],
    ['Entry 1 of argument 2 of HSET', 'hset', 'k', { secret: null }],
    ['Entry 1 of argument 1 of MSET', 'mset', new Map([[object, 'v']])],
  ])('%s (%#)', (place, word, ...args) => {
    const error = failure(word, ...args);
    expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', outcome: 'not-applied' });
    expect(error.message).toMatch(new RegExp(`^${place} is `));
    expect(error.message).not.toContain('secret');
  });
});
