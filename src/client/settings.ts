import type { Address } from '../base/address';
import { invalidArgument } from '../base/errors';
import type { ClusterOptions, Credentials } from '../base/options';
import { parseSeeds, type UrlSettings } from '../base/seeds';
import { type ConnectionSettings, DEFAULT_CONNECTION_SETTINGS } from '../connection/socket';
import { tlsFor } from '../connection/tls';
import type { RouterSettings } from '../routing/router';

/** Fills in the defaults. An option overrides what a seed's URL says. */
export function routerSettings(seeds: unknown, options: ClusterOptions): RouterSettings {
  const { addresses, settings } = parseSeeds(seeds);
  const { standalone = false, lazyConnect = false } = options;
  if (standalone && addresses.length > 1)
    throw invalidArgument(
      `The option standalone is for one server, but there are ${addresses.length} seeds.`,
    );
  return {
    seeds: addresses,
    standalone,
    lazyConnect,
    connection: connectionSettings(options, settings, addresses),
    credentialsRefreshMs: options.credentials ? (options.credentialsRefreshMs ?? 600_000) : Infinity,
    mapAddress: options.mapAddress,
    pool: { max: 64, idleMs: 30_000, ...options.pool } as RouterSettings['pool'],
    limits: {
      commands: options.maxQueuedCommands ?? 500_000,
      bytes: options.maxQueuedBytes ?? 256 * 2 ** 20,
    },
    refreshIntervalMs: options.refreshIntervalMs ?? 30_000,
  };
}

export function connectionSettings(
  options: ClusterOptions,
  url: UrlSettings,
  seeds: readonly Address[],
): ConnectionSettings {
  const username = options.username || url.username;
  const password = options.password || url.password;
  const tls = options.tls ?? url.tls;
  if (url.tls && !tls) throw invalidArgument('The option tls is false, but a seed starts with rediss://.');
  if (options.credentials && password) {
    throw invalidArgument(
      'Give the password in one way: either credentials, or else the password option or the URL.',
    );
  }
  const { credentials = () => ({ password: password ?? '' }) } = options;
  const withUsername = async (): Promise<Credentials> => {
    const given: Credentials = await credentials();
    const name = given?.username ?? username;
    // No user's name holds whitespace, so any came with the file that it was read from.
    return { ...given, username: typeof name === 'string' ? name.trim() : name };
  };
  return {
    connectTimeoutMs: options.connectTimeoutMs ?? DEFAULT_CONNECTION_SETTINGS.connectTimeoutMs,
    credentials: options.credentials || username || password ? withUsername : undefined,
    tls: tls ? tlsFor(tls === true ? {} : tls, seeds) : undefined,
    database: url.database ?? 0,
    name: options.name,
    readsFromReplica: false,
  };
}
