// Run as a process of its own, with --expose-gc. It prints what a scene returns, and must then end by itself.
import { getEventListeners, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster } from '../../src';

const [scene = '', seed = ''] = process.argv.slice(2);
const range = (count: number) => [...Array(count).keys()];
const verdict = (call: Promise<unknown>) => call.catch(({ code, outcome }) => `${code} ${outcome}`);

async function heldMegabytes(): Promise<number> {
  for (let i = 0; i < 2; i++) await sleep(20, gc());
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return (heapUsed + arrayBuffers) / 2 ** 20;
}

const scenes = {
  /** Offers 400 MB to a node that takes nothing. */
  async backlog() {
    const redis = new Cluster(seed, { maxQueuedBytes: 8 << 20, timeoutMs: 300 });
    await redis.with({ timeoutMs: 10_000 }).ready();
    const before = await heldMegabytes();
    const verdicts = new Set();
    let grewBy = 0;
    for (let round = 0; round < 20; round++) {
      for (const i of range(1000))
        verdict(redis.set(`k${i}`, Buffer.alloc(20_000))).then((said) => verdicts.add(said));
      grewBy = Math.max(grewBy, (await heldMegabytes()) - before);
    }
    await redis.close();
    return { grewBy, verdicts: [...verdicts] };
  },

  async oneSignal() {
    const redis = new Cluster(seed);
    const { signal } = new AbortController();
    const before = await heldMegabytes();
    for (let round = 0; round < 200; round++)
      await Promise.all(range(5000).map(() => redis.with({ signal }).get('k')));
    const grewBy = (await heldMegabytes()) - before;
    await redis.close();
    return { grewBy, listeners: getEventListeners(signal, 'abort').length };
  },

  async oneSignalForEveryKind() {
    const redis = new Cluster(seed);
    const { signal } = new AbortController();
    const view = redis.with({ signal });
    const kinds = () => [view.dbsize(), view.mget('a', 'b'), view.blpop('none', 0.01), view.nodes()];
    await Promise.all(range(20).flatMap(kinds));
    await redis.close();
    return { listeners: getEventListeners(signal, 'abort').length };
  },

  /** As a caller does who passes on what is left of its own deadline. */
  async ownTimeouts() {
    const redis = new Cluster(seed);
    const end = performance.now() + 600_000;
    const before = await heldMegabytes();
    for (let round = 0; round < 100; round++)
      await Promise.all(range(1000).map(() => redis.with({ timeoutMs: end - performance.now() }).get('k')));
    const grewBy = (await heldMegabytes()) - before;
    await redis.close();
    return { grewBy };
  },

  async manyClients() {
    const cycle = async () => {
      const redis = new Cluster(seed);
      const blocked = verdict(redis.blpop('none', 0));
      await redis.mset({ a: 1, b: 2 });
      await Promise.all([redis.close(), blocked]);
    };
    for (const _ of range(50)) await cycle();
    const before = await heldMegabytes();
    for (const _ of range(300)) await cycle();
    const grewBy = (await heldMegabytes()) - before;
    return { grewBy, left: process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind)) };
  },

  /** Closes, twice, while whatever the node does to a write and to a blocking call is going on. */
  async closeInTrouble() {
    const redis = new Cluster(seed, { timeoutMs: Infinity, connectTimeoutMs: 600_000 });
    const calls = [redis.set('k', 'v'), redis.blpop('list', 0)].map(verdict);
    // The test ends our input once the trouble has begun.
    await once(process.stdin.resume(), 'end');
    await Promise.all([redis.close({ timeoutMs: 50 }), redis.close()]);
    return Promise.all(calls);
  },
};

process.stdout.write(JSON.stringify(await scenes[scene]()));
