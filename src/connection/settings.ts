import type { ConnectionOptions as TlsOptions } from 'node:tls';
import type { Address } from '../base/address';
import type { Credentials } from '../base/options';
import type { Connection } from './connection';

/** What every connection of one client has in common. */
export interface ConnectionSettings {
  connectTimeoutMs: number;
  /** These two are functions, so that inspecting whatever holds the settings shows no secret. */
  credentials: (() => Credentials | Promise<Credentials>) | undefined;
  tls: ((node: Address) => TlsOptions) | undefined;
  database: number;
  name: string | undefined;
  /** Whether a replica should serve this connection's reads, and not redirect them. */
  readsFromReplica: boolean;
  /** Whether a server that has no password may be used although one was given. */
  passwordIsOptional?: boolean;
  /** Sent with the handshake. Gives the server's id if it has one, and rejects if it is not to be used. */
  identify?: ((connection: Connection) => Promise<string | undefined>) | undefined;
}

export const DEFAULT_CONNECTION_SETTINGS: ConnectionSettings = {
  connectTimeoutMs: 5000,
  credentials: undefined,
  tls: undefined,
  database: 0,
  name: undefined,
  readsFromReplica: false,
};
