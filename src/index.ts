export type { MapAddress } from './base/address-mapping';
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
export type { Batch } from './client/batch';
export { type CloseOptions, Cluster } from './client/cluster';
export type { CallArgument } from './client/methods';
export type { ScriptFunction } from './client/script-function';
export type { Counts, Stats } from './client/stats';
export type { TraceContext } from './client/tracing';
export type { ClusterNode, MessageListener, Role, SubscribeOptions, View } from './client/view';
export type { Watched, WatchOptions } from './client/watched';
export type { Key, Value } from './commands';
export type { KeyScanOptions, ScanOptions } from './operations/scan';
export type { Reply } from './protocol/replies';
export { keySlot } from './protocol/slot';
export type { Unsubscribable as Subscription } from './pubsub/subscribe';
