// Run as a process of its own, as plain JavaScript. It prints what each kind of call gave.
import { Cluster } from '../../src';
import { Cluster as Adapter } from '../../src/adapters/ioredis';
import { KeyvRedis } from '../../src/adapters/keyv';

const [seed = '', hardening = ''] = process.argv.slice(2);
if (hardening === 'freeze')
  for (const { prototype } of [Object, Array, Function, Error]) Object.freeze(prototype);

const names = ['constructor', 'toString', '__proto__', 'hasOwnProperty', 'plain'];
const hash = Object.fromEntries(names.map((name) => [name, name]));
const redis = new Cluster(seed, { timeoutMs: 10_000 });
const cached = redis.with({ cache: true });
const adapter = new Adapter(seed);
const store = new KeyvRedis(redis);
const code = (call: Promise<unknown>) => call.catch((error) => error.code);

await redis.hset('hash', hash);
const reads = [
  () => redis.hgetall('hash'),
  () => redis.with({ buffers: true }).hgetall('hash'),
  () => cached.hgetall('hash'),
  async () => (await redis.pipeline().hgetall('hash').exec())[0],
  async () => (await redis.multi().hgetall('hash').exec())[0],
  () => adapter.hgetall('hash'),
  async () => (await adapter.pipeline().hgetall('hash').getBuffer('none').exec())[0][1],
  async () => {
    for (const name of names) await store.set(name, name);
    return Object.fromEntries((await store.getMany(names)).map((value, i) => [names[i], value]));
  },
];
const records = new Set();
// Repeats take a quicker path.
for (const read of reads.flatMap((read) => [read, read, read])) {
  const [record] = await Promise.all([read(), redis.incr('bystander')]);
  records.add(`${Object.getPrototypeOf(record) === Object.prototype} ${Object.entries(record).join(' ')}`);
}
const errors = await Promise.all([
  code(redis.get('hash')),
  code(redis.pipeline().get('hash').exec()),
  code(redis.multi().get('hash').exec()),
  code(adapter.get('hash')),
  code(redis.call('constructor')),
  code(redis.call('__proto__')),
  code(redis.set('bystander', 0)),
]);
await Promise.all([redis.close(), adapter.quit()]);
process.stdout.write(JSON.stringify({ records: [...records], errors }));
