import type { Cluster } from '../../src';

type View = ReturnType<Cluster['with']>;

interface Call {
  run(redis: View): Promise<unknown>;
  /** What it gives when the server behaves. */
  gives: unknown;
  /** Whether a result is of the type that it promises. Left out where the reply is passed on unread. */
  fits?(result: unknown): boolean;
  keyPrefix?: string;
}

const isString = (value) => typeof value === 'string';
const isValue = (value) => value === null || isString(value);
const isList = (fits, length?) => (value) =>
  Array.isArray(value) && value.every(fits) && (length === undefined || value.length === length);
const isHash = (value) => value?.constructor === Object && Object.values(value).every(isString);
const isCount = Number.isInteger;

async function collect(items: AsyncIterable<unknown>) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Gives the first message, or nothing if none follows the confirmation in time. */
async function firstMessage(redis: View, method: 'subscribe' | 'psubscribe' | 'ssubscribe') {
  let hear: (message: unknown) => void;
  const heard = new Promise((resolve) => (hear = resolve));
  const subscription = await redis[method]('a', (message, channel) => hear([message, channel]));
  await redis.publish('a', 'hello').catch(() => {});
  const timer = setTimeout(hear, 300, []);
  const message = await heard;
  clearTimeout(timer);
  await subscription.unsubscribe();
  return message;
}

const subscription = (method): Call => ({
  run: (redis) => firstMessage(redis, method),
  gives: ['hello', 'a'],
  fits: isList(isString),
});

/** One call for each way in which the client reads what a server says. */
export const CALLS: Record<string, Call> = {
  get: { run: (redis) => redis.get('a'), gives: 'a' },
  set: { run: (redis) => redis.set('a', 1), gives: 'OK' },
  mget: {
    run: (redis) => redis.mget('{a}1', 'b', '{a}2'),
    gives: ['{a}1', 'b', '{a}2'],
    fits: isList(isValue, 3),
  },
  del: { run: (redis) => redis.del('a', 'b'), gives: 2, fits: isCount },
  mset: { run: (redis) => redis.mset({ a: 1, b: 2 }), gives: 'OK', fits: (result) => result === 'OK' },
  'mset with an expiry': {
    run: (redis) => redis.mset({ '{a}1': 1, '{a}2': 2 }, { ttlMs: 1000 }),
    gives: 'OK',
    fits: (result) => result === 'OK',
  },
  hgetall: { run: (redis) => redis.hgetall('a'), gives: { field: 'value' }, fits: isHash },
  incr: {
    run: (redis) => redis.with({ bigints: true }).incr('a'),
    gives: 1n,
    fits: (result) => typeof result === 'bigint',
  },
  multi: {
    run: (redis) => redis.multi().hgetall('a').del('a').exec(),
    gives: [{ field: 'value' }, 1],
    fits: ([hash, count]) => isHash(hash) && isCount(count),
  },
  watch: {
    run: (redis) => redis.watch('a', (tx) => tx.multi().del('a').exec()),
    gives: [1],
    fits: isList(isCount, 1),
  },
  wait: {
    run: (redis) => redis.pipeline().del('a').wait(1, 1).exec(),
    gives: [1, 1],
    fits: isList(isCount, 2),
  },
  blpop: {
    keyPrefix: 'p:',
    run: (redis) => redis.blpop('a', 0.01),
    gives: ['a', 'item'],
    fits: (result) => result === null || isString(result[0]),
  },
  xread: {
    keyPrefix: 'p:',
    run: (redis) => redis.xread('BLOCK', 10, 'STREAMS', 'a', '$'),
    gives: [['a', []]],
    fits: (result) => result === null || isList(([key]) => isString(key))(result),
  },
  scanHash: {
    run: (redis) => collect(redis.scanHash('a')),
    gives: [['field', 'value']],
    fits: isList(isList(isString, 2)),
  },
  scanKeys: { run: (redis) => collect(redis.scanKeys()), gives: ['key'], fits: isList(isString) },
  dbsize: { run: (redis) => redis.dbsize(), gives: 1, fits: isCount },
  keys: { run: (redis) => redis.keys('*'), gives: ['key'], fits: isList(isString) },
  randomkey: { run: (redis) => redis.randomkey(), gives: 'key', fits: isValue },
  'script exists': { run: (redis) => redis.script('EXISTS', 'sha'), gives: [1], fits: isList(isCount, 1) },
  'pubsub numsub': {
    run: (redis) => redis.pubsub('NUMSUB', 'a'),
    gives: ['a', 1],
    fits: ([name, count]) => isString(name) && isCount(count),
  },
  script: { run: (redis) => redis.defineScript('return 1')(['a'], []), gives: 1 },
  exactlyOnce: { run: (redis) => redis.with({ exactlyOnce: true }).incr('a'), gives: 1, fits: isCount },
  'exactlyOnce multi': {
    run: (redis) => redis.with({ exactlyOnce: true }).multi().incr('a').exec(),
    gives: [1],
    fits: isList(isCount, 1),
  },
  "a module's command": { keyPrefix: 'p:', run: (redis) => redis.call('MODULE.DO', 1, 'a'), gives: 'OK' },
  'a replica read': {
    run: (redis) => redis.with({ readFrom: 'nearest' }).exists('{a}1', '{a}2'),
    gives: 2,
    fits: isCount,
  },
  'a cached read': {
    run: (redis) => redis.with({ cache: true }).hgetall('a'),
    gives: { field: 'value' },
    fits: isHash,
  },
  subscribe: subscription('subscribe'),
  psubscribe: subscription('psubscribe'),
  ssubscribe: subscription('ssubscribe'),
  /** Gives the keys whose caller was handed a value that is not its own, or else the first failure. */
  crowd: {
    async run(redis) {
      const keys = Array.from({ length: 300 }, (_, i) => `key:${i}`);
      const ends = await Promise.allSettled(keys.map((key) => redis.get(key)));
      const wronged = keys.filter((key, i) => ends[i].status === 'fulfilled' && ends[i].value !== key);
      const failed = ends.find(({ status }) => status === 'rejected');
      if (failed && wronged.length === 0) throw failed.reason;
      return wronged;
    },
    gives: [],
  },
};
