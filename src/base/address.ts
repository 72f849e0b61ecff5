import { SlotwiseError } from './errors';

export interface Address {
  host: string;
  port: number;
  /** Where `mapAddress` gave this address: the host that the cluster knows the node by. */
  announcedHost?: string;
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Reads `host:port`. Servers write IPv6 hosts without brackets, and may leave the host empty. */
export function parseAddress(text: string): Address {
  const colon = text.lastIndexOf(':');
  return { host: withoutBrackets(text.slice(0, Math.max(colon, 0))), port: Number(text.slice(colon + 1)) };
}

export function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)]$/, '$1');
}

export function isPort(port: unknown): port is number {
  return Number.isInteger(port) && (port as number) > 0 && (port as number) < 65_536;
}

/** Turns an address that a server announces into the one to dial. Nothing leaves it as it is. */
export type MapAddress = (announced: {
  host: string;
  port: number;
}) => { host: string; port: number | string } | undefined;

/** Applies the user's function, and checks what it gives. */
export function mapped(map: MapAddress, announced: Address): Address {
  const { host, port } = announced;
  let cause: unknown;
  try {
    const result = map({ host, port }) ?? announced;
    if (typeof result.host === 'string' && result.host !== '' && isPort(Number(result.port))) {
      return { host: withoutBrackets(result.host), port: Number(result.port), announcedHost: host };
    }
  } catch (error) {
    cause = error;
  }
  const node = formatAddress(announced);
  const what =
    cause instanceof Error ? `failed: ${cause.message}` : 'must give { host, port }, and not a promise';
  throw new SlotwiseError('UNREACHABLE', `For ${node}, mapAddress ${what}.`, {
    outcome: 'not-applied',
    node,
    cause,
  });
}
