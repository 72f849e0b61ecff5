import type { ConnectionOptions as TlsOptions } from 'node:tls';

export interface Credentials {
  username?: string | undefined;
  password: string;
}

/** What every connection of one client has in common. */
export interface ConnectionSettings {
  connectTimeoutMs: number;
  /** A function, so that inspecting whatever holds the settings shows no secret. */
  credentials: (() => Credentials | Promise<Credentials>) | undefined;
  tls: (() => TlsOptions) | undefined;
  database: number;
  name: string | undefined;
}

export const DEFAULT_CONNECTION_SETTINGS: ConnectionSettings = {
  connectTimeoutMs: 5000,
  credentials: undefined,
  tls: undefined,
  database: 0,
  name: undefined,
};
