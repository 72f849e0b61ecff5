import type { AdministrationCommands } from './administration';
import type { ArrayCommands } from './arrays';
import type { ChannelCommands } from './channels';
import type { GeoCommands } from './geo';
import type { HashCommands } from './hashes';
import type { HyperLogLogCommands } from './hyperloglogs';
import type { KeyCommands } from './keys';
import type { ListCommands } from './lists';
import type { ScriptCommands } from './scripts';
import type { ServerCommands } from './server';
import type { SetCommands } from './sets';
import type { SortedSetCommands } from './sorted-sets';
import type { StreamCommands } from './streams';
import type { StringCommands } from './strings';
import type { VectorSetCommands } from './vector-sets';
import type { Mode } from './vocabulary';

/** The typed commands. Arguments are in the server's order, and replies in its shape. */
export interface Commands<M extends Mode>
  extends StringCommands<M>,
    KeyCommands<M>,
    HashCommands<M>,
    ListCommands<M>,
    SetCommands<M>,
    SortedSetCommands<M>,
    StreamCommands<M>,
    GeoCommands<M>,
    HyperLogLogCommands<M>,
    ArrayCommands<M>,
    VectorSetCommands<M>,
    ScriptCommands<M>,
    ChannelCommands<M>,
    ServerCommands<M>,
    AdministrationCommands<M> {}
