export type { ServerKind } from '../admin/cluster/server-kind';
export type { MoveOptions, MoveProgress } from '../admin/reshard/reshard';
export type { ClientTls, TlsSetup } from './certificates';
export type { TestNode } from './local-node';
export type { LinkShape, PartitionOptions, ServerOptions, StartOptions } from './options';
export type { Partition } from './partitions';
export { type HeldSlot, startCluster, type TestCluster } from './test-cluster';
export { startServer, type TestServer } from './test-server';
