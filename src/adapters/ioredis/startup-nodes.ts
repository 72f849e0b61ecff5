import { isIPv6 } from 'node:net';
import { unwrap } from '../../base/pasted';
import { splitSeeds, URL_START } from '../../base/seed-list';
import { type Seed, URL_PARAMETERS } from '../../base/seeds';
import type { RedisOptions } from './options';

/** A node's login and TLS options hold for every node. */
export interface NodeOptions extends Pick<RedisOptions, 'username' | 'password' | 'tls'> {
  host?: string | undefined;
  port?: number | string | undefined;
}

export type ClusterNode = string | number | URL | NodeOptions;

export type StartupNodes = ClusterNode | readonly ClusterNode[];

const DEFAULT_HOST = '127.0.0.1';
const DEFAULT_PORT = 6379;

/** Fills in what ioredis lets a node leave out: its scheme, its host and its port. */
export function toSeeds(nodes: StartupNodes): Seed[] {
  return [nodes].flat().flatMap((node): Seed | Seed[] => {
    if (node === null || node === undefined) return node;
    if (!isNodeOptions(node)) {
      const text = unwrap(String(node));
      return /^\d+$/.test(text) ? { host: DEFAULT_HOST, port: Number(text) } : splitSeeds(text).map(toUrl);
    }
    const host = node.host || DEFAULT_HOST;
    const mayHavePort = !node.port && !isIPv6(host) && String(host).includes(':');
    return mayHavePort ? toUrl(unwrap(host)) : { host, port: node.port || DEFAULT_PORT };
  });
}

/** The first value that a node gives for this option. */
export function nodeOption<Name extends keyof NodeOptions>(
  nodes: StartupNodes,
  name: Name,
): NodeOptions[Name] {
  return [nodes]
    .flat()
    .filter(isNodeOptions)
    .find((node) => node[name])?.[name];
}

function isNodeOptions(node: unknown): node is NodeOptions {
  return typeof node === 'object' && node !== null && !(node instanceof URL) && !Buffer.isBuffer(node);
}

/** ioredis takes any of its options in the query. Those that a seed cannot have are of no effect. */
function toUrl(seed: string): string {
  const url = URL_START.test(seed) || seed.startsWith('/') ? seed : `//${seed}`;
  return url
    .replace(/^(rediss?:\/\/)(?=\/?\d*$|\?)(?!\d)/i, `$1${DEFAULT_HOST}`)
    .replace(/\?[^@#]*$/, (query) => {
      const known = [...new URLSearchParams(query)].filter(([name]) => URL_PARAMETERS.includes(name));
      return `?${new URLSearchParams(known)}`;
    });
}
