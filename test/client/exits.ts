// Run as a process of its own, which must end by itself and print nothing else.
import { Cluster } from '../../src';

const [url = '', deadSeed = ''] = process.argv.slice(2);

await new Cluster(url).close();
await new Cluster(url, { lazyConnect: true }).close();
new Cluster(url, { lazyConnect: true, cache: true, credentials: () => ({ password: '' }) })
  .pipeline()
  .get('k');

const lost = new Cluster(deadSeed, { timeoutMs: 50 });
await lost.get('k').catch(() => {});
await lost.close();

const redis = new Cluster(url, { buffers: true, timeoutMs: 600_000 });
await redis.set('exits:large', Buffer.alloc(2 ** 21));
await redis.get('exits:large');
const blocked = redis.blpop('exits:list', 0).catch(() => {});
await redis.blpop('exits:other', 0.01);
await redis.close();
await blocked;
process.stdout.write('closed');
// This fires only if something else keeps the process alive.
setTimeout(() => process.stdout.write(', but lingered'), 5000).unref();
