import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Cluster as Adapter } from '../../src/adapters/ioredis';
import { toCoreOptions, toOutageMs } from '../../src/adapters/ioredis/options';
import { toSeeds } from '../../src/adapters/ioredis/startup-nodes';
import { checkClusterOptions, checkViewOptions } from '../../src/base/options';
import { passwordAdvice } from '../../src/base/pasted';
import { parseSeeds } from '../../src/base/seeds';
import { printed } from '../support/observe';

const meaning = (seeds) => {
  const { addresses, settings } = parseSeeds(seeds);
  return { addresses, ...settings, tls: settings.tls ?? false, database: settings.database ?? 0 };
};
const adapted = (nodes) => meaning(toSeeds(nodes));

const SAME: Record<string, unknown[]> = {
  'a:7000': [
    'valkey://a:7000',
    'tcp://a:7000',
    '//a:7000',
    'redis://a:7000?family=0',
    '\ufeff"redis://a:7000"\r\n',
    '“a:7000”\u200b',
    '<redis://a:7000>',
    'export REDIS_URL="redis://a:7000" # staging',
    'REDIS_URL: redis://a:7000',
    'redis://a\n:7000\n/0',
    Buffer.from('a:7000\n'),
    new URL('redis://a:7000'),
    { host: 'a:7000' },
    { host: 'a:7000', port: 7000 },
    { host: '"a"\n', port: '7000\r', password: null },
  ],
  'a:7000,b:7001': [
    'a:7000\r\nb:7001\r\n',
    'a:7000 b:7001',
    'a:7000; b:7001',
    '["a:7000", "b:7001"]',
    '[a:7000, b:7001]',
    '- a:7000\n- "b:7001"\n',
    '- redis://a:7000\n- redis://b:7001',
  ],
  '[::1]:7000': ['[[::1]:7000]', { host: '::1', port: 7000 }, 'redis-cli -h ::1 -p 7000'],
  'redis://:pw@a:7000/2,b:7001,c:7002': ['redis://:pw@a:7000,b:7001,c:7002/2'],
  'rediss://:p%2Bw%3D@a:6380': [
    'valkeys://:p+w=@a:6380',
    'redis://a:6380?ssl=true&password=p%2Bw%3D',
    'a:6380,password=p+w=,ssl=True,abortConnect=False',
    'REDIS="a,ssl=true,password=p+w="',
    'redis-cli --tls -u redis://:p+w=@a:6380',
    "$ redis-cli -c -h a -p 6380 \\\n  -a 'p+w=' --tls",
    'REDISCLI_AUTH=p+w= valkey-cli -h a -p 6380 --tls',
  ],
};

test.for(Object.entries(SAME).flatMap(([clean, forms]) => forms.map((form) => [form, clean])))(
  '%j means %s, also to the adapter',
  ([form, clean]) => {
    expect(meaning(form)).toEqual(meaning(clean));
    expect(adapted([form])).toEqual(meaning(clean));
  },
);

test.for([
  ['a', 'a:6379'],
  ['7000\n', '127.0.0.1:7000'],
  ['redis://', '127.0.0.1:6379'],
  ['ada:pw@a:7000', 'redis://ada:pw@a:7000'],
  ['a:7000?family=6&connectTimeout=5&password=pw', 'redis://:pw@a:7000'],
  [{ host: '', port: null }, '127.0.0.1:6379'],
  [{ host: '::1' }, '[::1]:6379'],
])('to the adapter, as to ioredis, %j means %s', ([node, clean]) => {
  expect(adapted([node])).toEqual(meaning(clean));
});

test.for([
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the mistake
  ['redis://:hunter2@${HOST}:7000', /not filled in/],
  ['$REDIS_URL', /not filled in/],
  ['redis://:hunter2@undefined:undefined', /not set/],
  ['redis://:hunter2@a:70000', /port from 1 to 65535/],
  ['redis://:hunter2@cache.exam\nple.test:7000', /whitespace inside/],
  [btoa('redis://:hunter2@a:7000'), /base64/],
  ['{"host":"a","port":7000,"password":"hunter2"}', /JSON object/],
  ['REDIS_PASSWORD=hunter2', /host:port/],
  ['https://a.test', /HTTP address/],
  ['/run/redis.sock', /Unix socket/],
  ['unix:///run/redis', /Unix socket/],
  ['rediss://:hunter2@a:7000?ssl=false', /contradicts its scheme/],
  ['redis://default:1?hunter2@a:7000', /Percent-encode/],
  ['a:6380,password=x,hunter2,ssl=True', /connection string/],
  ['redis-cli -h a -a hunter2 --cacert ca.pem', /command line with more than/],
  ['redis-cli -h a -a "$hunter2"', /only a shell/],
  ['redis-cli -a hunter2', /-u or -h/],
  [{ host: 'a', port: 'tcp://10.0.0.1:6379' }, /Kubernetes/],
  [{ host: 'a:7000', port: 7001 }, /another port/],
])('%j is explained, and no secret is shown', ([seed, cause]) => {
  for (const read of [meaning, adapted]) {
    expect(() => read([seed])).toThrow(cause);
    expect(() => read([seed])).not.toThrow(/hunter2/);
  }
});

const piece = fc.constantFrom(
  ...',;@/ :?#%&=+"\'[]-\\\n$',
  'secret',
  'secret:1',
  ',redis://',
  ' //',
  '?password=',
);
const pasting = fc.record({
  password: fc.array(piece, { minLength: 1, maxLength: 6 }).map((pieces) => pieces.join('')),
  scheme: fc.constantFrom('redis', 'rediss', 'valkey', 'VALKEYS'),
  repeatsLogin: fc.boolean(),
  separator: fc.constantFrom(',', ', ', ';', ' ', '\n', '\r\n', ',\n  '),
  ending: fc.constantFrom('', '/', '/0', '?family=0'),
  quote: fc.constantFrom('', '"', "'"),
  before: fc.constantFrom('', ' ', '\ufeff', 'REDIS_URL=', 'export REDIS_URL='),
  after: fc.constantFrom('', '\n', '\r\n'),
});

function paste(login: string, { scheme, repeatsLogin, separator, ending, quote, before, after }): string {
  const start = `${scheme}://ada:${login}@`;
  const list = `${start}a:7000${separator}${repeatsLogin ? start : ''}b:7001${ending}`;
  return before + quote + list + quote + after;
}

const ADDRESSES = parseSeeds('a:7000,b:7001').addresses;

test.for([meaning, adapted])('however a list is pasted, it means the same (%#)', (read) => {
  const property = fc.property(pasting, (how) => {
    const { password, scheme } = how;
    const expected = {
      addresses: ADDRESSES,
      username: 'ada',
      password,
      tls: /ss$|S$/.test(scheme),
      database: 0,
    };
    expect(read(paste(encodeURIComponent(password), how))).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test.for([meaning, adapted])(
  'a password that is not encoded is never shown, or taken for a host (%#)',
  (read) => {
    const property = fc.property(pasting, (how) => {
      let addresses = ADDRESSES;
      try {
        ({ addresses } = read(paste(how.password, how)));
      } catch (error) {
        expect(error.code).toBe('INVALID_ARGUMENT');
        expect(printed(error.message)).not.toMatch(/secret/);
      }
      expect(addresses).toEqual(ADDRESSES);
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  },
);

test('options that JSON, YAML or the environment leave unset are absent', () => {
  const unset = { password: null, tls: null, credentials: null, timeoutMs: '', cache: '', name: null };
  expect(checkClusterOptions({ ...unset, pool: { max: null } })).toEqual({ pool: {} });
  expect([checkClusterOptions(null), checkViewOptions({ signal: null })]).toEqual([{}, {}]);
  expect(() => checkClusterOptions({ pasword: null })).toThrow(/Did you mean/);
});

test('options may be text from the environment, but a password is never changed', () => {
  const given = { tls: 'True', cache: 'false\r', standalone: '1', timeoutMs: '"50"', readFrom: 'replica\n' };
  expect(checkClusterOptions({ ...given, password: '"pw"\n' })).toEqual({
    tls: true,
    cache: false,
    standalone: true,
    timeoutMs: 50,
    readFrom: 'replica',
    password: '"pw"\n',
  });
  expect(
    checkClusterOptions({ tls: { ca: 'a\\nb', cert: null, rejectUnauthorized: 'false' } }),
  ).toStrictEqual({
    tls: { ca: 'a\nb', rejectUnauthorized: false },
  });
  expect(() => checkClusterOptions({ password: 123 })).toThrow(/put it in quotes/);
  expect(() => checkClusterOptions({ password: Buffer.from('pw') })).toThrow(/utf8/);
});

test('the adapter takes options as ioredis does, and as text', () => {
  const redisOptions = { username: null, password: 123, commandTimeout: '0', stringNumbers: 'true' };
  expect(checkClusterOptions(toCoreOptions([{ username: 'ada', tls: {} }], { redisOptions }))).toEqual({
    username: 'ada',
    password: '123',
    tls: {},
    bigints: true,
    readFrom: 'primary',
  });
  expect(toOutageMs({ redisOptions: { maxRetriesPerRequest: '1' }, maxRedirections: null })).toBe(50);
  const { status, options } = new Adapter(['a'], { lazyConnect: 'true', enableOfflineQueue: 'false' });
  expect([status, options.enableOfflineQueue]).toEqual(['wait', false]);
});

test.for([
  ['hunter2\r\n', /newline/],
  ['\ufeffhunter2', /byte order mark/],
  ['hunter2 ', /whitespace/],
  ['"hunter2"', /quotes/],
  ['<hunter2>', /placeholder/],
  ['hunter2%2F', /percent-encoded/],
  ['hunter2', /^$/],
])('the advice for the refused password %j', ([password, advice]) => {
  expect(passwordAdvice(password)).toMatch(advice);
  expect(passwordAdvice(password)).not.toContain('hunter2');
});
