import { expectTypeOf, test } from 'vitest';
import type { Commands, Mode } from '../../src/commands';

interface Text extends Mode {
  bulk: string;
  counter: number;
  result: this['value'];
}
interface Binary extends Mode {
  bulk: Buffer;
  counter: bigint;
  result: this['value'];
}
interface User {
  name: string;
  age: number;
}

declare const redis: Commands<Text>;
declare const binary: Commands<Binary>;
declare const user: User;
declare const strings: string[];
declare const mixed: (string | number)[];
declare const frozen: readonly string[];
declare const perhapsDistances: ('WITHDIST' | 'ASC')[];

type Entry = [string, string[]];

test('a reply has the type that its arguments call for', () => {
  expectTypeOf(redis.get('k')).toEqualTypeOf<string | null>();
  expectTypeOf(binary.get(Buffer.from('k'))).toEqualTypeOf<Buffer | null>();
  expectTypeOf(binary.incr(1)).toEqualTypeOf<bigint>();
  expectTypeOf(binary.type('k')).toEqualTypeOf<string>();
  expectTypeOf(binary.hgetall('k')).toEqualTypeOf<Record<string, Buffer>>();
  expectTypeOf(redis.set('k', 1, 'ex', 60)).toEqualTypeOf<'OK'>();
  expectTypeOf(redis.set('k', 'v', 'PX', '60', 'NX')).toEqualTypeOf<'OK' | null>();
  expectTypeOf(binary.set('k', 'v', 'XX', 'GET', 'KEEPTTL')).toEqualTypeOf<Buffer | null>();
  expectTypeOf(redis.mget(frozen)).toEqualTypeOf<(string | null)[]>();
  expectTypeOf(redis.lpop('k', 2)).toEqualTypeOf<string[] | null>();
  expectTypeOf(redis.lpos('k', 'a', 'RANK', 1)).toEqualTypeOf<number | null>();
  expectTypeOf(redis.lpos('k', 'a', 'RANK', 1, 'COUNT', 0)).toEqualTypeOf<number[]>();
  expectTypeOf(redis.zadd('k', 'NX', 'CH', 1, 'a', 2, 'b')).toEqualTypeOf<number>();
  expectTypeOf(redis.zadd('k', ...mixed)).toEqualTypeOf<number>();
  expectTypeOf(redis.zadd('k', 'XX', 'INCR', 1, 'a')).toEqualTypeOf<string | null>();
  expectTypeOf(redis.sort('k', 'ALPHA', 'STORE', 'd')).toEqualTypeOf<number>();
  expectTypeOf(redis.sort('k', 'STORE', 'd', 'ALPHA')).toEqualTypeOf<number>();
  expectTypeOf(redis.sort('k', 'ALPHA')).toEqualTypeOf<(string | null)[]>();
  expectTypeOf(redis.xadd('k', '*', user)).toEqualTypeOf<string>();
  expectTypeOf(redis.xadd('k', 'MAXLEN', '~', 1000, '*', user)).toEqualTypeOf<string>();
  expectTypeOf(redis.xadd('k', '*', ...mixed)).toEqualTypeOf<string>();
  expectTypeOf(redis.xadd('k', 'NOMKSTREAM', 'MINID', 5, '*', user)).toEqualTypeOf<string | null>();
  expectTypeOf(redis.xadd('k', 'MINID', 5, 'NOMKSTREAM', '*', 'f', 'v')).toEqualTypeOf<string | null>();
  expectTypeOf(redis.xread('BLOCK', 0, 'STREAMS', 'k', '$')).toEqualTypeOf<[string, Entry[]][] | null>();
  expectTypeOf(redis.xreadgroup('GROUP', 'g', 'c', 'COUNT', 9, 'STREAMS', 'k', '>')).toEqualTypeOf<
    [string, Entry[]][] | null
  >();
  expectTypeOf(redis.xautoclaim('k', 'g', 'c', 0, '0', 'JUSTID')[1]).toEqualTypeOf<string[]>();
  expectTypeOf(redis.xclaim('k', 'g', 'c', 0, ...strings)).toEqualTypeOf<(Entry | null)[]>();
  expectTypeOf(redis.xclaim('k', 'g', 'c', 0, ...strings, 'JUSTID')).toEqualTypeOf<string[]>();
  expectTypeOf(redis.geosearch('k', 'FROMMEMBER', user.name, 'BYRADIUS', 1, 'km')).toEqualTypeOf<string[]>();
  expectTypeOf(
    redis.geosearch('k', 'FROMMEMBER', user.name, 'BYRADIUS', 1, 'km', 'WITHCOORD', 'withdist'),
  ).toEqualTypeOf<[string, string, [string, string]][]>();
  expectTypeOf(redis.georadius('k', 1, 2, 3, 'km', ...perhapsDistances)).toEqualTypeOf<
    (string | [string, string])[]
  >();
  expectTypeOf(binary.arlen('k')).toEqualTypeOf<number | bigint>();
});

test('lists and pairs may be given in each of their forms', () => {
  redis.del(...strings);
  redis.mset({ a: 1 }, { ttlMs: 1000 });
  redis.mset(new Map([['a', Buffer.from('v')]]));
  redis.mset(strings, { ttlMs: 1000 });
  redis.mset(...strings);
  redis.mset('a', 1, 'b', 2);
  redis.msetex(1, { a: 1 }, 'EX', 60);
  redis.hset('k', user);
  redis.hset('k', ...mixed);
  redis.hset('k', 'f', 'v', ...strings);
  redis.hsetex('k', 'FNX', 'EX', 60, 'FIELDS', 2, user);
  redis.hsetex('k', 'FIELDS', 1, 'f', 'v');
  redis.hexpire('k', 60, 'NX', 'FIELDS', 2, ...strings);
  redis.httl('k', 'FIELDS', 2, strings);
  redis.hscan('k', '0', 'COUNT', 10, 'MATCH', '*');
  redis.expire('k', 60, 'XX', 'GT');
  redis.blpop('a', 'b', 0.5);
  redis.blpop(...strings, 0);
  redis.blpop(strings, 0);
  redis.lmpop(2, 'a', 'b', 'LEFT', 'COUNT', 2);
  redis.blmpop(0, 2, strings, 'right');
  redis.zadd('k', 'GT', mixed);
  redis.zadd('k', 'NX', ...mixed);
  redis.zrange('k', '(1', '+inf', 'BYSCORE', 'LIMIT', 0, 10, 'REV', 'WITHSCORES');
  redis.zunion(2, 'a', 'b', 'WEIGHTS', 1, 2, 'WITHSCORES');
  redis.zunion(2, strings, 'WEIGHTS', 1, 2, 'WITHSCORES');
  redis.zunion(2, strings, 'WEIGHTS', 1, 2);
  redis.zunion(2, 'a', 'b', 'WEIGHTS', [1, 2]);
  redis.zinterstore('d', 2, strings, 'WEIGHTS', [1, 2], 'AGGREGATE', 'MAX');
  redis.eval('lua', 1, strings, mixed);
  redis.eval('lua', 1, ...strings, ...mixed);
  redis.xread('STREAMS', strings, strings);
  redis.xread('COUNT', 1, 'STREAMS', ...strings, ...strings);
  redis.xreadgroup('GROUP', 'g', 'c', 'STREAMS', 'a', 'b', '>', '>');
  redis.config('SET', { maxmemory: '1gb' });
});

test('wrong arguments do not compile', () => {
  // @ts-expect-error no key
  redis.get();
  // @ts-expect-error an object as a value
  redis.set('k', user);
  // @ts-expect-error no value
  redis.set('k', undefined);
  // @ts-expect-error no time
  redis.set('k', 'v', 'EX');
  // @ts-expect-error contradictory conditions
  redis.set('k', 'v', 'NX', 'XX');
  // @ts-expect-error the value and the time are swapped
  redis.setex('k', 'value', 60);
  // @ts-expect-error a field without its value
  redis.hset('k', 'f');
  // @ts-expect-error a nested object
  redis.hset('k', { user });
  // @ts-expect-error a Set is not pairs
  redis.hset('k', new Set(strings));
  // @ts-expect-error a misspelt option
  redis.mset({ a: 1 }, { ttl: 1 });
  // @ts-expect-error an array is the whole list or none of it
  redis.rpush('k', 'a', strings);
  // @ts-expect-error no such end
  redis.lmove('a', 'b', 'UP', 'LEFT');
  // @ts-expect-error a member without its score
  redis.zadd('k', 'a');
  // @ts-expect-error no timeout
  redis.blpop('a', 'b');
  // @ts-expect-error a misspelt option
  redis.zrange('k', 0, -1, 'WITHSCORE');
  // @ts-expect-error no ID
  redis.xadd('k', user);
  // @ts-expect-error a field without its value
  redis.xadd('k', '*', 'f');
  // @ts-expect-error a nested object
  redis.xadd('k', '*', { user });
  // @ts-expect-error no ID to read from
  redis.xread('STREAMS', 'k');
  // @ts-expect-error no consumer
  redis.xreadgroup('GROUP', 'g', 'STREAMS', 'k', '>');
  // @ts-expect-error a misspelt subcommand
  redis.xgroup('MAKE', 'k', 'g', '$');
  // @ts-expect-error no number of keys
  redis.eval('lua', strings, mixed);
  // @ts-expect-error no unit
  redis.geosearch('k', 'FROMMEMBER', 'a', 'BYRADIUS', 1);
  // @ts-expect-error no message
  redis.publish('news');
  // @ts-expect-error it concerns one node
  redis.config('GET', 'maxmemory');
  // @ts-expect-error it concerns one node
  redis.info();
});
