import { Cluster } from './cluster';
import { ReplyError } from './translate';

export type { Status as ClusterStatus } from './lifecycle';
export type { NodeRole } from './members';
export type { Node, Node as Redis } from './node';
export type { ClusterOptions, NatMap, RedisOptions } from './options';
export type { Pipeline, Pipeline as ChainableCommander } from './pipeline';
export type { ClusterNode } from './startup-nodes';
export type { Callback } from './translate';
export { Cluster, ReplyError };

export type RedisKey = string | Buffer;
export type RedisValue = string | Buffer | number;

/** For code that says `new Redis.Cluster(…)`. */
export default { Cluster, ReplyError };
