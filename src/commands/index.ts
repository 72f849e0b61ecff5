export { type Blocking, blockingMs, withBlockingMs } from './blocking';
export { fieldsOf } from './command-info';
export { expand } from './expand';
export type { FanOut, Merge } from './fan-out';
export { keyPositions, sortPatterns } from './keys';
export type { Commands } from './signatures/commands';
export type { AnyReply, Key, Mode, Result, Value } from './signatures/vocabulary';
export {
  assumedSpec,
  type CommandSpec,
  commandNames,
  lookup,
  resolve,
  specFromServer,
  untransformed,
} from './spec';
