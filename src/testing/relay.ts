import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { Transform } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { HARNESS_USER, HOST } from './server-config';

/** The cluster's own connections log in within their first bytes, as the harness or, in Redis 8, internally. */
const PEER_LOGIN = new RegExp(`\r\n(${HARNESS_USER}|internal connection)\r\n`);
const GREETING_BYTES = 512;

/** One relayed connection. No fault touches it once it has shown itself to be a peer's. */
class RelayedConnection {
  dropsRequests = false;
  dropsReplies = false;
  private greeting = '';
  private isPeer = false;
  private readonly requests = this.dropWhile(() => this.dropsRequests);

  constructor(
    private readonly client: Socket,
    private readonly server: Socket,
  ) {
    client.on('data', (chunk) => this.overhear(chunk));
    client.pipe(this.requests).pipe(server);
    server.pipe(this.dropWhile(() => this.dropsReplies)).pipe(client);
    client.on('error', () => server.destroy());
    server.on('error', () => client.destroy());
  }

  /** Closes the client's side at once. The server still gets the requests that were on their way. */
  hangUp(): void {
    if (this.isPeer) return;
    this.client.unpipe(this.requests).destroy();
    // Replies that wait for the client would keep the server's socket from ever closing.
    this.server.unpipe().resume();
    this.requests.end();
  }

  destroy(): void {
    this.client.destroy();
    this.server.destroy();
  }

  private overhear(chunk: Buffer): void {
    if (this.greeting.length === GREETING_BYTES) return;
    this.greeting += chunk.toString('latin1', 0, GREETING_BYTES - this.greeting.length);
    this.isPeer = PEER_LOGIN.test(this.greeting);
  }

  private dropWhile(isDropping: () => boolean): Transform {
    return new Transform({
      transform: (chunk, _encoding, done) => done(null, isDropping() && !this.isPeer ? undefined : chunk),
    });
  }
}

/** A TCP relay in front of one server, which can fail its clients' connections as a network does. */
export class Relay {
  private readonly connections = new Set<RelayedConnection>();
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
    for (const relayed of this.connections) relayed.destroy();
  }

  async cut(afterMs: number): Promise<void> {
    const connections = [...this.connections];
    for (const relayed of connections) relayed.dropsReplies = true;
    await sleep(afterMs);
    // If this process was held up, requests that were made in time have yet to be written and read.
    await nextTurn().then(nextTurn);
    for (const relayed of connections) relayed.hangUp();
  }

  silence(): void {
    for (const relayed of this.connections) {
      relayed.dropsReplies = true;
      relayed.dropsRequests = true;
    }
  }

  private accept(client: Socket): void {
    const server = connect({ host: HOST, port: this.serverPort, noDelay: true, allowHalfOpen: true });
    const relayed = new RelayedConnection(client, server);
    this.connections.add(relayed);
    const closed = (socket: Socket): Promise<unknown> =>
      new Promise((resolve) => socket.once('close', resolve));
    Promise.all([closed(client), closed(server)]).then(() => this.connections.delete(relayed));
  }
}
