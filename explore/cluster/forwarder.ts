import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Address } from '../../src/base/address';

/** An address that leads to a server, and may come to lead to another. */
export class Forwarder {
  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(private readonly target: () => Address) {}

  /** `target` is asked for each new connection. Open ones stay where they are. */
  static async to(target: () => Address, port = 0): Promise<Forwarder> {
    const forwarder = new Forwarder(target);
    await once(forwarder.listener.listen(port, target().host), 'listening');
    return forwarder;
  }

  get address(): Address {
    const { address: host, port } = this.listener.address() as AddressInfo;
    return { host, port };
  }

  hangUp(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  [Symbol.dispose](): void {
    this.listener.close();
    this.hangUp();
  }

  private accept(client: Socket): void {
    const { host, port } = this.target();
    const server = connect({ host, port, noDelay: true });
    client.pipe(server).pipe(client);
    client.on('close', () => server.destroy());
    server.on('close', () => client.end());
    for (const socket of [client, server])
      this.sockets.add(socket.on('error', () => {}).on('close', () => this.sockets.delete(socket)));
  }
}
