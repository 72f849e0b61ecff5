export type { MapAddress } from './base/address';
export { BatchError, type BatchFailure, type Outcome, SlotwiseError } from './base/errors';
export type { ClusterEvents } from './base/events';
export type {
  CacheLimits,
  CallOptions,
  ClusterOptions,
  Credentials,
  PoolOptions,
  ReadFrom,
  ViewOptions,
} from './base/options';
export type { Seed, Seeds } from './base/seeds';
export type { Batch, ScriptFunction } from './client/batch';
export { type CloseOptions, Cluster } from './client/cluster';
export type { CallArgument } from './client/methods';
export type { Counts, Stats } from './client/stats';
export type { TraceContext } from './client/tracing';
export type { ClusterNode, MessageListener, Role, SubscribeOptions, View } from './client/view';
export type { Watched, WatchOptions } from './client/watched';
export type { Key, Value } from './commands';
export type { Health, HealthOptions, ShardHealth } from './operations/cluster-wide/health';
export type { KeyScanOptions, ScanOptions } from './operations/cluster-wide/scan';
export type { Reply } from './protocol/reader';
export { keySlot } from './protocol/slot';
export type { Unsubscribable as Subscription } from './pubsub/subscribe';
