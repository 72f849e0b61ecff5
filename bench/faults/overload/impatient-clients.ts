import type { ClientName } from '../../clients';
import { type Client, parseSeed } from '../../clients/client';
import { TIMEOUT_MS } from './load';

/** Connects a client that has its own timeout option set, and is otherwise on its defaults. */
export async function openImpatient(name: ClientName, seed: string): Promise<Pick<Client, 'get'>> {
  switch (name) {
    case 'slotwise':
    case 'slotwise-once': {
      const { Cluster } = await import('slotwise');
      return new Cluster(seed, { timeoutMs: TIMEOUT_MS, exactlyOnce: name === 'slotwise-once' });
    }
    case 'ioredis':
    case 'ioredis-auto': {
      const { open } = await import('../../clients/ioredis');
      const enableAutoPipelining = name === 'ioredis-auto';
      return open([seed], {}, { enableAutoPipelining, redisOptions: { commandTimeout: TIMEOUT_MS } });
    }
    case 'node-redis': {
      const { createCluster } = await import('redis');
      return createCluster({
        rootNodes: [{ url: `redis://${seed}` }],
        commandOptions: { timeout: TIMEOUT_MS },
      })
        .on('error', () => {})
        .connect();
    }
    case 'glide': {
      const { GlideClusterClient } = await import('@valkey/valkey-glide');
      return GlideClusterClient.createClient({ addresses: [parseSeed(seed)], requestTimeout: TIMEOUT_MS });
    }
    default:
      throw new Error(`${name} takes no part in the overload`);
  }
}
