import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Address } from '../../src/base/address';

/** An address that leads to a server, and may come to lead to another. */
export class Forwarder {
  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(private target: Address) {}

  static async to(target: Address, port = 0): Promise<Forwarder> {
    const forwarder = new Forwarder(target);
    await once(forwarder.listener.listen(port, target.host), 'listening');
    return forwarder;
  }

  get address(): string {
    return `${this.target.host}:${(this.listener.address() as AddressInfo).port}`;
  }

  /** Open connections stay where they are. */
  retarget(target: Address): void {
    this.target = target;
  }

  hangUp(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  [Symbol.dispose](): void {
    this.listener.close();
    this.hangUp();
  }

  private accept(client: Socket): void {
    const server = connect({ host: this.target.host, port: this.target.port, noDelay: true });
    client.pipe(server).pipe(client);
    client.on('close', () => server.destroy());
    server.on('close', () => client.end());
    for (const socket of [client, server])
      this.sockets.add(socket.on('error', () => {}).on('close', () => this.sockets.delete(socket)));
  }
}
