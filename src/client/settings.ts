import { invalidArgument } from '../base/errors';
import type { ClusterOptions } from '../base/options';
import { parseSeeds, type UrlSettings } from '../base/seeds';
import { type ConnectionSettings, DEFAULT_CONNECTION_SETTINGS } from '../connection/settings';
import type { RouterSettings } from '../routing/router';

/** Fills in the defaults. An option overrides what a seed's URL says. */
export function routerSettings(seeds: unknown, options: ClusterOptions): RouterSettings {
  const { addresses, settings } = parseSeeds(seeds);
  return {
    seeds: addresses,
    connection: connectionSettings(options, settings),
    pool: { max: 64, idleMs: 30_000, ...options.pool } as RouterSettings['pool'],
    limits: {
      commands: options.maxQueuedCommands ?? 500_000,
      bytes: options.maxQueuedBytes ?? 256 * 2 ** 20,
    },
    refreshIntervalMs: options.refreshIntervalMs ?? 30_000,
  };
}

function connectionSettings(options: ClusterOptions, url: UrlSettings): ConnectionSettings {
  // An empty string is what an environment variable that was left blank gives.
  const username = options.username || url.username;
  const password = options.password || url.password;
  const tls = options.tls ?? url.tls;
  if (url.tls && !tls) throw invalidArgument('The option tls is false, but a seed starts with rediss://.');
  return {
    connectTimeoutMs: options.connectTimeoutMs ?? DEFAULT_CONNECTION_SETTINGS.connectTimeoutMs,
    credentials: username || password ? () => ({ username, password: password ?? '' }) : undefined,
    tls: tls ? () => (tls === true ? {} : tls) : undefined,
    database: url.database ?? 0,
    name: options.name,
  };
}
