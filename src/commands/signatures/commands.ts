import type { HashCommands } from './hashes';
import type { KeyCommands } from './keys';
import type { ListCommands } from './lists';
import type { ServerCommands } from './server';
import type { SetCommands } from './sets';
import type { SortedSetCommands } from './sorted-sets';
import type { StringCommands } from './strings';
import type { Mode } from './vocabulary';

/** The typed commands. Arguments are in the server's order, and replies in its shape. */
export interface Commands<M extends Mode>
  extends StringCommands<M>,
    KeyCommands<M>,
    HashCommands<M>,
    ListCommands<M>,
    SetCommands<M>,
    SortedSetCommands<M>,
    ServerCommands<M> {}
