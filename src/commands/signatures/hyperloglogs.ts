import type { Key, List, Mode, Result, Value } from './vocabulary';

/** The keys of one call must be in one slot. */
export interface HyperLogLogCommands<M extends Mode> {
  /** Gives 1 if the estimate may have changed. */
  pfadd(key: Key, ...items: List<Value>): Result<M, number>;
  /** An estimate of the number of distinct items in all of these keys together. */
  pfcount(...keys: List<Key>): Result<M, number>;
  pfmerge(destination: Key, ...sources: List<Key>): Result<M, 'OK'>;
}
