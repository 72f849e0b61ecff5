import type { Client } from './client';

// Each library is imported only when it is opened, so a measured process holds no other.
const openers = {
  slotwise: async (seeds) => (await import('./slotwise')).open(seeds),
  'slotwise-once': async (seeds) => (await import('./slotwise')).open(seeds, { exactlyOnce: true }),
  floor: async (seeds) => (await import('./floor')).open(seeds),
  ioredis: async (seeds) => (await import('./ioredis')).open(seeds),
  'ioredis-auto': async (seeds) => (await import('./ioredis')).open(seeds, { enableAutoPipelining: true }),
  'node-redis': async (seeds) => (await import('./node-redis')).open(seeds),
  glide: async (seeds) => (await import('./glide')).open(seeds),
  'node-redis-builtin': async (seeds) => (await import('./node-redis')).open(seeds, { builtIn: true }),
  'glide-builtin': async (seeds) => (await import('./glide')).open(seeds, { builtIn: true }),
} satisfies Record<string, (seeds: string[]) => Promise<Client>>;

export type ClientName = keyof typeof openers;

export const clientNames = Object.keys(openers) as ClientName[];

/** These call the peer's own cross-slot `mget` and `mset`, as most of its users would, and differ in nothing else. */
export const builtInNames: ClientName[] = ['node-redis-builtin', 'glide-builtin'];

export const slotwiseNames: ClientName[] = ['slotwise', 'slotwise-once'];

export const peerNames: ClientName[] = clientNames.filter(
  (name) => !slotwiseNames.includes(name) && name !== 'floor',
);

/** Connects to `host:port` seeds, and resolves once the client knows the slot map. */
export function openClient(name: ClientName, seeds: string[]): Promise<Client> {
  return openers[name](seeds);
}
