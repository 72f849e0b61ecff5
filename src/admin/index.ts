export { Admin } from './admin';
export type { BackupFile } from './backup';
export type { AdminOptions, NodeName } from './cluster/discovery';
export type { SlotRange } from './cluster/slot-ranges';
export type {
  AddNodeOptions,
  CreateOptions,
  DelNodeOptions,
  FixOptions,
  MoveSettings,
  RebalanceOptions,
  ReshardOptions,
} from './options';
export type { Plan, PlannedMove, RunOptions } from './plan';
export type { Conflict } from './repair/duplicates';
export type { FixResult } from './repair/repair';
export type { Problem, ReplicaReport, Report, ShardReport } from './report';
export type { MoveProgress } from './reshard/reshard';
