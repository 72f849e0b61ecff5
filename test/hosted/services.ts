import {
  loginComesFirst,
  mostArguments,
  scriptsDeclareTheirKeys,
  scriptsKeepToOneSlot,
  scriptsNeedAKey,
  trackingNeedsResp3,
} from './habits';
import type { Habits } from './relay';

export interface Service extends Habits {
  /** The real servers behind it: two shards with replicas, one shard with a replica, or cluster mode off. */
  servers: 'shards' | 'shard' | 'single';
  /** The heading over its snippet in docs/connecting.md. */
  heading: string;
  /** Whether it is reached without TLS. */
  plain?: true;
}

const client = (names: string) => names.split(' ').map((name) => `CLIENT ${name}`);

const AWS = ['CONFIG', 'MIGRATE', 'BGSAVE', 'CLUSTER SETSLOT'];
const REDIS_SOFTWARE = {
  refusal: 'ERR command is not allowed',
  others: [trackingNeedsResp3, scriptsKeepToOneSlot, scriptsDeclareTheirKeys],
};
const WITH_CLUSTER_API = {
  ...REDIS_SOFTWARE,
  servers: 'shards',
  withheld: ['ASKING', 'READONLY', 'CLUSTER MYID', 'ROLE'],
} satisfies Partial<Service>;
const BEHIND_A_PROXY = {
  ...REDIS_SOFTWARE,
  servers: 'single',
  withheld: ['ASKING', 'READONLY', 'CLUSTER', 'ROLE'],
} satisfies Partial<Service>;
const NOPERM = 'NOPERM this user has no permissions to run the command';

/**
 * What each service's documents say that it does, by its row in docs/connecting.md. Where they leave something open,
 * such as `ROLE` on Memorystore, it is withheld. Most of the errors' words are made up.
 */
export const SERVICES: Record<string, Service> = {
  'ElastiCache in cluster mode, MemoryDB': {
    heading: 'ElastiCache in cluster mode, and MemoryDB',
    servers: 'shards',
    withheld: AWS,
  },
  'ElastiCache, cluster mode off': {
    heading: 'ElastiCache with cluster mode off',
    servers: 'single',
    withheld: AWS,
    closesAt: /^-READONLY/m,
  },
  'ElastiCache Serverless': {
    heading: 'ElastiCache Serverless',
    servers: 'shard',
    withheld: [
      ...AWS,
      ...client('ID UNBLOCK TRACKING CACHING LIST INFO'),
      ...'KEYS WAIT PSUBSCRIBE FUNCTION FCALL OBJECT MEMORY'.split(' '),
    ],
    others: [loginComesFirst, mostArguments(3999), scriptsNeedAKey, scriptsKeepToOneSlot],
  },
  'Redis Cloud': { heading: 'Redis Cloud and Redis Software', ...BEHIND_A_PROXY },
  'Redis Cloud, OSS Cluster API': { heading: 'Redis Cloud with the OSS Cluster API', ...WITH_CLUSTER_API },
  'Azure Managed Redis, OSS policy': {
    heading: 'Azure Managed Redis with the OSS policy',
    ...WITH_CLUSTER_API,
    idleMs: 600_000,
  },
  'Azure Managed Redis, other policies': {
    heading: 'Azure Managed Redis with another policy',
    ...BEHIND_A_PROXY,
    idleMs: 600_000,
  },
  'Memorystore, clustered': {
    heading: 'Memorystore for Redis Cluster, or for Valkey in cluster mode',
    servers: 'shards',
    withheld: [...client('UNBLOCK SETINFO'), 'ROLE'],
    refusal: NOPERM,
  },
  'Memorystore, not clustered': {
    heading: 'Memorystore for Redis, or for Valkey with cluster mode off',
    servers: 'single',
    withheld: [...client('UNBLOCK SETINFO'), 'CLUSTER', 'COMMAND'],
    refusal: NOPERM,
  },
  Upstash: {
    heading: 'Upstash',
    servers: 'single',
    withheld: ['CLUSTER', ...client('UNBLOCK TRACKING')],
    refusal: 'ERR Command is not available',
  },
  Dragonfly: {
    heading: 'Dragonfly, Garnet, Kvrocks and proxies',
    servers: 'single',
    plain: true,
    withheld: ['CLUSTER', 'CLIENT UNBLOCK'],
    refusal: 'ERR Cluster is disabled',
    others: [trackingNeedsResp3, scriptsDeclareTheirKeys],
  },
  'Garnet, with Lua off': {
    heading: 'Dragonfly, Garnet, Kvrocks and proxies',
    servers: 'single',
    plain: true,
    withheld: [...client('TRACKING CACHING'), ...'EVAL EVALSHA EVAL_RO SCRIPT SUNSUBSCRIBE'.split(' ')],
  },
  Kvrocks: {
    heading: 'Dragonfly, Garnet, Kvrocks and proxies',
    servers: 'single',
    plain: true,
    withheld: ['CLUSTER', 'SPUBLISH', ...client('UNBLOCK TRACKING CACHING')],
    refusal: 'ERR Cluster mode is not enabled',
  },
  'A proxy with no `HELLO` or `CLIENT`': {
    heading: 'Dragonfly, Garnet, Kvrocks and proxies',
    servers: 'single',
    plain: true,
    withheld: ['HELLO', 'CLIENT', 'CLUSTER', 'INFO', 'ROLE'],
    refusal: 'ERR unsupported',
  },
};
