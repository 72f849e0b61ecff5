export type { ServerKind } from '../admin/atomic-migration';
export type { MoveOptions, MoveProgress } from '../admin/reshard';
export type { TestNode } from './local-node';
export type { StartOptions } from './options';
export { type HeldSlot, startCluster, type TestCluster } from './test-cluster';
