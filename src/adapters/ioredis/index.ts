import { Cluster } from './cluster';
import { ReplyError } from './translate';

export type { Node } from './node';
export type { ClusterNode, ClusterOptions, RedisOptions } from './options';
export type { Pipeline } from './pipeline';
export { Cluster, ReplyError };

/** For code that says `new Redis.Cluster(…)`. */
export default { Cluster, ReplyError };
