// Keyv and express-session, each on slotwise's store or on the one that is made for node-redis.
import type { SessionData } from 'express-session';
import type { Client, Setup } from './client';

type Store = Pick<Client, 'get' | 'set' | 'close'>;

const rootNodesOf = (seeds: string[]) => seeds.map((seed) => ({ url: `redis://${seed}` }));

async function openKeyv(seeds: string[], onSlotwise: boolean): Promise<Store> {
  const { default: Keyv } = await import('keyv');
  const store = onSlotwise
    ? new (await import('slotwise/keyv')).KeyvRedis(seeds)
    : new (await import('@keyv/redis')).default({ rootNodes: rootNodesOf(seeds) });
  const keyv = new Keyv({ store, namespace: 'bench', throwOnErrors: true });
  await keyv.has('ready');
  return {
    get: (key) => keyv.get(key),
    set: async (key, value) => (await keyv.set(key, value)) && 'OK',
    close: () => keyv.disconnect(),
  };
}

interface Sessions {
  get(id: string): Promise<unknown>;
  set(id: string, session: SessionData): Promise<unknown>;
}

async function connectSessions(
  seeds: string[],
  onSlotwise: boolean,
): Promise<[Sessions, { close(): unknown }]> {
  if (onSlotwise) {
    const client = new (await import('slotwise')).Cluster(seeds);
    return [new (await import('slotwise/connect-redis')).RedisStore({ client }), client];
  }
  const client = await (await import('redis')).createCluster({ rootNodes: rootNodesOf(seeds) }).connect();
  return [new (await import('connect-redis')).RedisStore({ client }), client];
}

async function openSessions(seeds: string[], onSlotwise: boolean): Promise<Store> {
  const [store, client] = await connectSessions(seeds, onSlotwise);
  const cookie = { originalMaxAge: null, httpOnly: true, path: '/' };
  return {
    get: async (id) => ((await store.get(id)) as { user: string } | null)?.user,
    set: (id, user) => store.set(id, { cookie, user } as SessionData).then(() => 'OK'),
    close: () => client.close(),
  };
}

export const open = (seeds: string[], { through }: Setup, onSlotwise: boolean): Promise<Store> =>
  (through === 'keyv' ? openKeyv : openSessions)(seeds, onSlotwise);
