import type { Store } from 'express-session';
import type { KeyvStoreAdapter } from 'keyv';
import type { Cluster } from 'slotwise';
import { RedisStore } from 'slotwise/connect-redis';
import { KeyvRedis } from 'slotwise/keyv';

export function use(client: Cluster): [KeyvStoreAdapter, Store] {
  // @ts-expect-error: a session store needs a client
  new RedisStore({ client: 'redis://host' });
  const ttl = (session: { cookie: object }): number => Object.keys(session.cookie).length;
  return [new KeyvRedis(client.with({ buffers: true })), new RedisStore({ client, ttl })];
}
