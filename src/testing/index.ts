export type { ServerKind } from '../admin/cluster/server-kind';
export type { MoveOptions, MoveProgress } from '../admin/reshard/reshard';
export type { ClientTls, TlsSetup } from './certificates';
export type { TestNode } from './local-node';
export type { ServerOptions, StartOptions } from './options';
export { type HeldSlot, startCluster, type TestCluster } from './test-cluster';
export { startServer, type TestServer } from './test-server';
