import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseSeeds } from '../../src/base/seeds';
import { printed } from '../support/observe';

const a = { host: 'a', port: 7000 };
const b = { host: 'b', port: 7001 };

test.for([
  ['a:7000', [a]],
  [' a:7000, b:7001,\n', [a, b]],
  ['redis://a:7000,b:7001', [a, b]],
  ['REDIS://A:7000/', [a]],
  [
    ['a:7000', 'redis://a:7000', b],
    [a, b],
  ],
  [{ host: 'a', port: '7000' }, [a]],
  [new URL('redis://a:7000'), [a]],
  ['redis://a', [{ host: 'a', port: 6379 }]],
  ['[::1]:7000', [{ host: '::1', port: 7000 }]],
  ['redis://[::1]:7000', [{ host: '::1', port: 7000 }]],
  ['redis://:p,w@a:7000, redis://:p,w@b:7001', [a, b]],
])('reads the addresses in %j', ([seeds, addresses]) => {
  expect(parseSeeds(seeds).addresses).toEqual(addresses);
});

test.for([
  ['redis://ada:p%40ss%2F@a:7000', { username: 'ada', password: 'p@ss/' }],
  ['redis://:p@ss,word@a:7000', { username: undefined, password: 'p@ss,word' }],
  ['redis://:pw@a:7000,b:7001', { password: 'pw' }],
  ['RedisS://a:7000', { tls: true }],
  ['redis://a:7000/0', { tls: false, database: 0 }],
  ['redis://a:7000/3/', { database: 3 }],
])('reads the settings in %s', ([seeds, settings]) => {
  expect(parseSeeds(seeds).settings).toMatchObject(settings);
});

test.for([
  [undefined, /No seed/],
  [' , ', /No seed/],
  [[], /No seed/],
  [7000, /host:port/],
  ['a', /host:port/],
  ['a:70000', /port from 1 to 65535/],
  [{ host: 'a' }, /port from 1 to 65535/],
  ['http://:hunter2@a:7000', /redis:\/\//],
  ['ada:hunter2@a:7000', /host:port/],
  ['redis://:hunter2/x@a:7000', /Percent-encode/],
  ['redis://:hunter2%@a:7000', /Percent-encode/],
  ['redis://a:7000/hunter2', /more than a database/],
  [{ ...a, password: 'hunter2' }, /belongs in the options/],
  ['redis://:hunter2@a:7000,redis://:other@b:7001', /differ in their password/],
  ['redis://a:7000,rediss://b:7001', /differ in their tls/],
])('refuses %j, and shows no password', ([seeds, message]) => {
  let error: unknown;
  try {
    parseSeeds(seeds);
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) });
  expect(printed(error)).not.toContain('hunter2');
});

const piece = fc.constantFrom(
  ...',,,@@/ :?#%[]\\\n',
  'secret',
  'secret',
  'secret:1',
  '98765',
  '://',
  ',redis://',
);
const password = fc.array(piece, { minLength: 1, maxLength: 8 }).map((pieces) => pieces.join(''));

test.for([
  ['a URL', (url) => url('a:7000')],
  ['a list of URLs', (url) => `${url('a:7000')}, ${url('b:7001')}`],
  ['a URL among addresses', (url) => `b:7001,${url('a:7000')},b:7001`],
  ['an array', (url) => [url('a:7000'), 'b:7001']],
  ['a URL with no scheme', (url) => url('a:7000').slice('redis://'.length)],
] as const)('no part of a password in %s is shown, or taken for a host', ([, write]) => {
  const check = (secret: string) => {
    let addresses = [];
    try {
      ({ addresses } = parseSeeds(write((address) => `redis://default:${secret}@${address}`)));
    } catch (error) {
      expect(error.code).toBe('INVALID_ARGUMENT');
      expect(printed(error)).not.toMatch(/secret|98765/i);
    }
    for (const address of addresses) expect([a, b]).toContainEqual(address);
  };
  const examples: [string][] = [['x@y,SECRET,z/'], ['x@y,secret:1,z/'], ['x@y,redis://secret']];
  fc.assert(fc.property(password, check), { seed: 1, numRuns: 5000, examples });
});

test('the pieces of a URL that its caller split at the commas are not shown', () => {
  expect(() => parseSeeds('redis://:x@y,hunter2,z@a:7000'.split(','))).toThrow(/^Seed 2 \(a string\)/);
});

test('a password may hold commas and @ in any order', () => {
  expect(parseSeeds('redis://:x@y,b:1,z@a:7000,b:7001')).toMatchObject({
    addresses: [a, b],
    settings: { password: 'x@y,b:1,z' },
  });
});
