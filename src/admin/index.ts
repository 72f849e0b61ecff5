export { Admin } from './admin';
export type { BackupFile } from './backup';
export type { Conflict } from './duplicates';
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
export type { FixResult } from './repair';
export type { Problem, ReplicaReport, Report, ShardReport } from './report';
export type { MoveProgress } from './reshard';
export type { AdminOptions, NodeName } from './roster';
export type { SlotRange } from './slot-ranges';
