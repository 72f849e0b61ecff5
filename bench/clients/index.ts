import type { Client, FullClient, Setup } from './client';

// Each library is imported only when it is opened, so a measured process holds no other.
const openers = {
  slotwise: async (...to) => (await import('./slotwise')).open(...to),
  'slotwise-once': async (...to) => (await import('./slotwise')).open(...to, { exactlyOnce: true }),
  'slotwise-uncached': async (...to) => (await import('./slotwise')).open(...to, { cache: false }),
  'slotwise-ioredis': async (...to) => (await import('./slotwise-ioredis')).open(...to),
  floor: async (seeds) => (await import('./floor')).open(seeds),
  ioredis: async (...to) => (await import('./ioredis')).open(...to),
  'ioredis-auto': async (...to) => (await import('./ioredis')).open(...to, { enableAutoPipelining: true }),
  'node-redis': async (...to) => (await import('./node-redis')).open(...to),
  glide: async (...to) => (await import('./glide')).open(...to),
  'node-redis-builtin': async (...to) => (await import('./node-redis')).open(...to, { builtIn: true }),
  'glide-builtin': async (...to) => (await import('./glide')).open(...to, { builtIn: true }),
} satisfies Record<string, (seeds: string[], setup: Setup) => Promise<Client>>;

/** `redis-cli` is only ever run as a program. */
export type ClientName = keyof typeof openers | 'redis-cli';

export const clientNames = [...Object.keys(openers), 'redis-cli'] as ClientName[];

/** These call the peer's own cross-slot `mget` and `mset`, as most of its users would, and differ in nothing else. */
export const builtInNames: ClientName[] = ['node-redis-builtin', 'glide-builtin'];

export const slotwiseNames = clientNames.filter((name) => name.startsWith('slotwise'));

export const peerNames: ClientName[] = clientNames.filter(
  (name) => !slotwiseNames.includes(name) && name !== 'floor',
);

/** The peers that take part in most workloads. */
export const usualPeers: ClientName[] = ['ioredis', 'ioredis-auto', 'node-redis', 'glide'];

export const faultEntrants: ClientName[] = ['slotwise', 'slotwise-once', ...usualPeers];

export const withoutKeyPrefix: ClientName[] = ['glide', 'glide-builtin'];

export const withoutCache: ClientName[] = ['ioredis', 'ioredis-auto'];

export const usesStore = ({ through }: Setup): boolean => through === 'keyv' || through === 'sessions';

/**
 * Connects to `host:port` seeds, and resolves once the client knows the slot map.
 * The floor and the stores have only some of the methods, and are entered only where those suffice.
 */
export async function openClient(name: ClientName, seeds: string[], setup: Setup = {}): Promise<FullClient> {
  if (name === 'redis-cli') throw new Error('redis-cli is not a library');
  const isOurs = name === 'slotwise';
  const client = usesStore(setup)
    ? (await import('./stores')).open(seeds, setup, isOurs)
    : openers[isOurs && setup.through === 'ioredis' ? 'slotwise-ioredis' : name](seeds, setup);
  return client as Promise<FullClient>;
}
