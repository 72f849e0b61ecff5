import type { AdminNode } from './admin-node';

export interface ServerKind {
  name: 'redis' | 'valkey';
  version: string;
  /** Whether it can move slots atomically: Redis from 8.4, Valkey from 9. */
  atomicMigration: boolean;
}

export async function identifyServer(node: AdminNode): Promise<ServerKind> {
  // Valkey reports a redis_version too, frozen at 7.2.4.
  const { valkey_version: valkey, redis_version: redis = '' } = await node.fields('INFO', 'server');
  const name = valkey ? 'valkey' : 'redis';
  const version = valkey ?? redis;
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return { name, version, atomicMigration: major >= 9 || (name === 'redis' && major === 8 && minor >= 4) };
}
