// What the explorer and a client's process say to each other.
import type { Address } from '../../src/base/address';
import type { Call, ClientEvent } from '../history';
import type { ClientFault, ClientPlan, Fault } from '../plan';

export interface Assignment {
  readonly plan: ClientPlan;
  readonly seed: number;
  /** The module that exports the `Cluster` under test. */
  readonly build: string;
  readonly firstSeeds: string[];
  /** For a client that is opened again, by when the first seeds may lead elsewhere. */
  readonly seeds: string[];
  /** By a node's port, the address to reach it at, if not its own. */
  readonly endpoints: Record<number, Address>;
  readonly roundTripMs: number;
  /** Redis 6.2 has neither sharded channels nor read-only scripts. */
  readonly isRedis6: boolean;
}

export type Surge = Exclude<ClientFault, 'stop'>;

/** Each is answered once it has been carried out. */
export type Order = { type: 'start' | 'measure' | 'drain' | 'close' } | { type: 'surge'; fault: Fault };

export interface Report {
  /** Each is listed when it is issued, and again when it settles. */
  readonly calls: Call[];
  readonly events: ClientEvent[];
  /** The numbers of the orders that have been carried out. */
  readonly done: number[];
}
