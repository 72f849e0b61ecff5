import { type Checks, expecting, flag, isObject, wholeNumber } from '../base/validate';
import { isSlot } from '../topology/cluster-slots';
import type { SlotRange } from './cluster/slot-ranges';

export interface MoveSettings {
  /** `'auto'`, the default, is atomic where every node involved can be, and otherwise key by key. */
  method?: 'auto' | 'keys' | 'atomic' | undefined;
  /** Limits the pace. */
  slotsPerSecond?: number | undefined;
  /** Key by key: how long a source waits on a silent target. Default 60,000. */
  migrateTimeoutMs?: number | undefined;
}

export interface CreateOptions {
  /** For each primary. Default 0. */
  replicas?: number | undefined;
  /** The slots of each primary, as in a backup. Default: equal shares. */
  ranges?: readonly (readonly SlotRange[])[] | undefined;
}

export interface AddNodeOptions {
  replicaOf?: string | undefined;
}

export interface ReshardOptions extends MoveSettings {
  from: readonly string[] | 'all';
  to: string;
  /** How many. */
  slots: number;
}

export interface RebalanceOptions extends MoveSettings {
  /** By node. The default weight is 1, and 0 empties a primary. */
  weights?: Readonly<Record<string, number>> | undefined;
  /** What to even out. Default `'slots'`. */
  by?: 'slots' | 'keys' | 'memory' | undefined;
}

export interface DelNodeOptions extends MoveSettings {
  /** Move its slots and keys to the other primaries first. */
  drain?: boolean | undefined;
}

export interface FixOptions extends Pick<MoveSettings, 'migrateTimeoutMs'> {
  /** Give up the keys of a dead primary that has no replica, and serve its slots empty. */
  abandon?: boolean | undefined;
}

export const oneOf = <T>(...choices: T[]) =>
  expecting<T>(`one of ${choices.join(', ')}`, (value) => choices.includes(value as T));
export const isListOf = (value: unknown, test: (item: unknown) => boolean): boolean =>
  Array.isArray(value) && value.length > 0 && value.every(test);
export const isName = (value: unknown): boolean => typeof value === 'string' && value !== '';
const isCount = (value: unknown): value is number => Number.isInteger(value) && (value as number) >= 0;
const isRange = (value: unknown): boolean =>
  Array.isArray(value) && value.length === 2 && isListOf(value, isSlot) && value[0] <= value[1];
const node = expecting<string>("a node's id, the start of it, or its host:port", isName);

const MOVE_CHECKS: Checks<MoveSettings> = {
  method: oneOf('auto', 'keys', 'atomic'),
  slotsPerSecond: wholeNumber,
  migrateTimeoutMs: wholeNumber,
};

export const CREATE_CHECKS: Checks<CreateOptions> = {
  replicas: expecting('a whole number, 0 or more', isCount, true),
  ranges: expecting('a list of [first, last] slots for each primary', (value) =>
    isListOf(value, (ranges) => isListOf(ranges, isRange)),
  ),
};

export const ADD_NODE_CHECKS: Checks<AddNodeOptions> = { replicaOf: node };

export const RESHARD_CHECKS: Checks<ReshardOptions> = {
  ...MOVE_CHECKS,
  from: expecting("'all' or a list of nodes", (value) => value === 'all' || isListOf(value, isName)),
  to: node,
  slots: wholeNumber,
};

export const REBALANCE_CHECKS: Checks<RebalanceOptions> = {
  ...MOVE_CHECKS,
  weights: expecting(
    'a number, 0 or more, for each node named',
    (value) => isObject(value) && Object.values(value).every((w) => Number.isFinite(w) && (w as number) >= 0),
  ),
  by: oneOf('slots', 'keys', 'memory'),
};

export const DEL_NODE_CHECKS: Checks<DelNodeOptions> = { ...MOVE_CHECKS, drain: flag };

export const FIX_CHECKS: Checks<FixOptions> = { abandon: flag, migrateTimeoutMs: wholeNumber };
