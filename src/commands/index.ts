export { type Blocking, blockingMs, withBlockingMs } from './blocking';
export { fieldsOf } from './command-info';
export { expand } from './expand';
export { assumedFacts, type CommandFacts, commandNames, factsFromServer, lookup, resolve } from './facts';
export { keyPositions, sortPatterns } from './keys';
export type { Commands } from './signatures/commands';
export type { AnyReply, Key, Mode, Result, Value } from './signatures/vocabulary';
export type { Merge, Spread } from './spread';
