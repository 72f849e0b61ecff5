import { expectTypeOf, test } from 'vitest';
import { Cluster } from '../../src';

const redis = new Cluster('localhost:7000');
const binary = redis.with({ buffers: true });

test('replies follow buffers and bigints, from the constructor and through views', async () => {
  expectTypeOf(redis.get('k')).toEqualTypeOf<Promise<string | null>>();
  expectTypeOf(await redis.incr('k')).toEqualTypeOf<number>();
  expectTypeOf(await binary.get('k')).toEqualTypeOf<Buffer | null>();
  expectTypeOf(await binary.set('k', 'v')).toEqualTypeOf<'OK'>();
  expectTypeOf(await binary.with({ timeoutMs: 5 }).hgetall('k')).toEqualTypeOf<Record<string, Buffer>>();
  expectTypeOf(await binary.with({ buffers: false }).get('k')).toEqualTypeOf<string | null>();
  expectTypeOf(await binary.with({ bigints: true }).get('k')).toEqualTypeOf<Buffer | null>();
  expectTypeOf(await binary.with({ bigints: true }).incr('k')).toEqualTypeOf<bigint>();

  const wide = new Cluster('localhost:7000', { bigints: true });
  expectTypeOf(await wide.hincrby('k', 'f', 1n)).toEqualTypeOf<bigint>();
  expectTypeOf(await wide.llen('k')).toEqualTypeOf<number>();
  expectTypeOf(await redis.with({ buffers: Math.random() > 0.5 }).get('k')).toEqualTypeOf<
    string | Buffer | null
  >();
});

test('exec and settle give typed tuples', async () => {
  expectTypeOf(await redis.pipeline().set('k', 1).get('k').wait(1, 100).exec()).toEqualTypeOf<
    ['OK', string | null, number]
  >();
  expectTypeOf(await binary.with({ bigints: true }).multi().incr('k').lpop('l', 2).exec()).toEqualTypeOf<
    [bigint, Buffer[] | null]
  >();
  expectTypeOf(await redis.multi().hset('h', { f: 1 }).xadd('x', '*', { f: 1 }).settle()).toEqualTypeOf<
    [PromiseSettledResult<number>, PromiseSettledResult<string>]
  >();
  expectTypeOf(await redis.pipeline().georadius('k', 1, 2, 3, 'm', 'WITHDIST').exec()).toEqualTypeOf<
    [[string, string][]]
  >();
});

test('a batch that is filled in a loop gives unknown replies', async () => {
  const batch = redis.pipeline();
  for (const key of ['a', 'b']) batch.get(key);
  expectTypeOf(await batch.exec()).toEqualTypeOf<unknown[]>();
  expectTypeOf(await batch.settle()).toEqualTypeOf<PromiseSettledResult<unknown>[]>();
});

test('a long chain keeps the type of every reply', async () => {
  // biome-ignore format: ten commands to a line
  const replies = await redis.pipeline()
    .get('k').incr('k').ttl('k').type('k').llen('k').hgetall('k').del('k').lpop('k').xlen('k').set('k', 1)
    .get('k').incr('k').ttl('k').type('k').llen('k').hgetall('k').del('k').lpop('k').xlen('k').set('k', 1)
    .get('k').incr('k').ttl('k').type('k').llen('k').hgetall('k').del('k').lpop('k').xlen('k').set('k', 1)
    .get('k').incr('k').ttl('k').type('k').llen('k').hgetall('k').del('k').lpop('k').xlen('k').set('k', 1)
    .get('k').incr('k').ttl('k').type('k').llen('k').hgetall('k').del('k').lpop('k').xlen('k').set('k', 1)
    .get('k').incr('k').ttl('k').type('k').llen('k').hgetall('k').del('k').lpop('k').xlen('k').set('k', 1)
    .exec();
  expectTypeOf(replies.length).toEqualTypeOf<60>();
  expectTypeOf(replies[0]).toEqualTypeOf<string | null>();
  expectTypeOf(replies[59]).toEqualTypeOf<'OK'>();
});

test('watch reads with the types of its view, and gives what its function returns', async () => {
  const result = await binary.watch(['k'], async (tx) => {
    expectTypeOf(await tx.get('k')).toEqualTypeOf<Buffer | null>();
    return tx.multi().getset('k', 1).incr('k').exec();
  });
  expectTypeOf(result).toEqualTypeOf<[Buffer | null, number]>();
});

test("a script's reply has the type it was defined with, in a batch too", async () => {
  const take = redis.defineScript<[number, string]>('lua');
  expectTypeOf(await take(['k'], [1])).toEqualTypeOf<[number, string]>();
  expectTypeOf(await redis.multi().run(take, ['k']).get('k').exec()).toEqualTypeOf<
    [[number, string], string | null]
  >();
  expectTypeOf(await redis.defineScript('lua')()).not.toBeAny();
  // @ts-expect-error the keys come in an array
  take('k');
  // @ts-expect-error Lua is not a script until it is defined
  redis.pipeline().run('lua');
});

test('scans yield text or bytes', () => {
  expectTypeOf(redis.scanKeys({ match: '*' })).toEqualTypeOf<AsyncIterableIterator<string>>();
  expectTypeOf(binary.scanSet('k')).toEqualTypeOf<AsyncIterableIterator<Buffer>>();
  expectTypeOf(binary.scanHash('k')).toEqualTypeOf<AsyncIterableIterator<[Buffer, Buffer]>>();
  expectTypeOf(redis.scanSortedSet('k')).toEqualTypeOf<AsyncIterableIterator<[string, string]>>();
  // @ts-expect-error a misspelt option
  redis.scanKeys({ pattern: '*' });
});

test('wrong calls do not compile, wherever they are made', () => {
  // @ts-expect-error no value
  redis.set('k');
  // @ts-expect-error null as a value
  binary.set('k', null);
  // @ts-expect-error text as an increment
  redis.pipeline().incrby('k', 'one');
  // @ts-expect-error no time
  redis.multi().get('k').expire('k');
  // @ts-expect-error no field
  redis.watch('k', (tx) => tx.hget('k'));
  // @ts-expect-error commands are chained, not passed
  redis.pipeline([['get', 'k']]);
  // @ts-expect-error a view cannot close the client
  binary.close();
});
