import type { Member } from './member';

export interface ServerKind {
  name: 'redis' | 'valkey';
  version: string;
  /** Whether it can move slots atomically: Redis from 8.4, Valkey from 9. */
  atomicMigration: boolean;
}

const ATOMIC_SINCE = { redis: '8.4', valkey: '9' };

export async function identifyServer(member: Member): Promise<ServerKind> {
  // Valkey reports a redis_version too, frozen at 7.2.4.
  const { valkey_version: valkey, redis_version: redis = '' } = await member.fields('INFO', 'server');
  const name = valkey ? 'valkey' : 'redis';
  const version = valkey ?? redis;
  const atomicMigration = version.localeCompare(ATOMIC_SINCE[name], 'en', { numeric: true }) >= 0;
  return { name, version, atomicMigration };
}
