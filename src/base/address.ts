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
