import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { HARNESS_USER, HOST } from './server-config';

/** The cluster's own connections log in within their first bytes, as the harness or, in Redis 8, internally. */
const PEER_LOGIN = new RegExp(`\r\n(${HARNESS_USER}|internal connection)\r\n`);
const GREETING_BYTES = 512;

/** One relayed connection. */
class Passage {
  private greeting = '';

  constructor(
    private readonly client: Socket,
    private readonly server: Socket,
  ) {
    const listen = (chunk: Buffer): void => {
      this.greeting += chunk.toString('latin1', 0, GREETING_BYTES - this.greeting.length);
      if (this.greeting.length >= GREETING_BYTES) client.off('data', listen);
    };
    client.on('data', listen).pipe(server).pipe(client);
    client.on('error', () => server.destroy());
    server.on('error', () => client.destroy());
  }

  get isPeer(): boolean {
    return PEER_LOGIN.test(this.greeting);
  }

  dropReplies(): void {
    this.server.unpipe(this.client).resume();
  }

  /** Bytes are read and thrown away, so that the client's eventual close is still noticed. */
  dropRequests(): void {
    this.client.unpipe(this.server).resume();
    this.client.once('end', () => this.destroy());
  }

  /** Closes the client's side at once. The server still gets the requests that were on their way. */
  hangUp(): void {
    this.client.destroy();
    this.server.end();
  }

  destroy(): void {
    this.client.destroy();
    this.server.destroy();
  }
}

/** A TCP relay in front of one server, which can fail its clients' connections as a network does. */
export class Relay {
  private readonly passages = new Set<Passage>();
  private readonly listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) =>
    this.accept(client),
  );

  constructor(
    private readonly port: number,
    private readonly serverPort: number,
  ) {}

  async open(): Promise<void> {
    await once(this.listener.listen(this.port, HOST), 'listening');
  }

  close(): void {
    this.listener.close();
    for (const passage of this.passages) passage.destroy();
  }

  async cut(afterMs: number): Promise<void> {
    const passages = this.clients();
    for (const passage of passages) passage.dropReplies();
    await sleep(afterMs);
    for (const passage of passages) passage.hangUp();
  }

  silence(): void {
    for (const passage of this.clients()) {
      passage.dropReplies();
      passage.dropRequests();
    }
  }

  private clients(): Passage[] {
    return [...this.passages].filter(({ isPeer }) => !isPeer);
  }

  private accept(client: Socket): void {
    const server = connect({ host: HOST, port: this.serverPort, noDelay: true, allowHalfOpen: true });
    const passage = new Passage(client, server);
    this.passages.add(passage);
    const closed = (socket: Socket): Promise<unknown> =>
      new Promise((resolve) => socket.once('close', resolve));
    Promise.all([closed(client), closed(server)]).then(() => this.passages.delete(passage));
  }
}
