import dns from 'node:dns';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, isIP, type Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { onTestFinished, vi } from 'vitest';
import { type ServerOptions, startServer } from '../../src/testing';

export const HAS_IPV6 = Object.values(networkInterfaces()).some((list) =>
  list?.some(({ address }) => address === '::1'),
);

/** A forwarded port on loopback, as NAT, a container or a load balancer makes. It closes when the test ends. */
export class Tunnel {
  /** All that clients have sent through it. */
  carried = '';
  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(
    public target: { port: number },
    readonly host: string,
    public port: number,
  ) {}

  static async to(target: { port: number }, host = '127.0.0.1', port = 0): Promise<Tunnel> {
    const tunnel = new Tunnel(target, host, port);
    onTestFinished(() => tunnel.close());
    await tunnel.open();
    return tunnel;
  }

  get address(): string {
    return `${this.host}:${this.port}`;
  }

  async open(): Promise<void> {
    await once(this.listener.listen(this.port, this.host), 'listening');
    this.port = (this.listener.address() as AddressInfo).port;
  }

  close(): void {
    this.listener.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private accept(client: Socket): void {
    const server = connect({ host: '127.0.0.1', port: this.target.port, noDelay: true });
    client.on('data', (chunk) => {
      this.carried += chunk.toString('latin1');
      server.write(chunk);
    });
    server.pipe(client);
    client.on('close', () => server.destroy());
    server.on('close', () => client.end());
    for (const socket of [client, server]) this.sockets.add(socket.on('error', () => {}));
  }
}

/** A tunnel to each node, and the `mapAddress` that leads through them. */
export async function tunnelsTo(nodes: { port: number }[]) {
  const tunnels = await Promise.all(nodes.map((node) => Tunnel.to(node)));
  const mapAddress = ({ port }: { port: number }) =>
    tunnels[nodes.findIndex((node) => node.port === port)] as Tunnel;
  return { tunnels, mapAddress, seed: (tunnels[0] as Tunnel).address };
}

/** For the rest of the test, names resolve by this table, which may be changed, and by nothing else. */
export function resolveNames(table: Record<string, string>): Record<string, string> {
  const lookup = (name: string, ...rest: unknown[]) => {
    const done = rest.pop() as (...result: unknown[]) => void;
    const { all } = (rest[0] ?? {}) as dns.LookupOptions;
    const address = isIP(name) ? name : table[name];
    const missing = Object.assign(new Error(`getaddrinfo ENOTFOUND ${name}`), { code: 'ENOTFOUND' });
    if (address === undefined) setImmediate(done, missing);
    else if (all) setImmediate(done, null, [{ address, family: isIP(address) }]);
    else setImmediate(done, null, address, isIP(address));
  };
  const spy = vi.spyOn(dns, 'lookup').mockImplementation(lookup as never);
  onTestFinished(() => spy.mockRestore());
  return table;
}

/** A standalone server that stops when the test ends. */
export async function serve(options?: ServerOptions) {
  const server = await startServer(options);
  onTestFinished(() => server.stop());
  return server;
}

/** Whether a call succeeds, for waiting on a recovery. */
export const succeeds = (call: Promise<unknown>) =>
  call.then(
    () => true,
    () => false,
  );
