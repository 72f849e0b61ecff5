import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Caller, type PortKind } from './caller';
import { Flow } from './flow';
import type { LinkShape } from './options';
import type { Member, Partitions } from './partitions';
import { HOST } from './server-config';
import { Wire } from './wire';

/** Never shaped. */
const PEER_WIRE = new Wire();

interface ClientLink {
  readonly upload: Wire;
  readonly download: Wire;
}

/** One relayed connection. Only a partition touches it once it has shown itself to be a peer's. */
class RelayedConnection {
  dropsRequests = false;
  dropsReplies = false;
  private readonly requests: Flow;
  private readonly replies: Flow;

  constructor(
    private readonly client: Socket,
    private readonly server: Socket,
    private readonly caller: Caller,
    { upload, download }: ClientLink,
    isCutOff: () => boolean,
  ) {
    const flow = (source: Socket, sink: Socket, wire: Wire, drops: () => boolean): Flow =>
      new Flow(source, sink, {
        wire: () => (wire.isShaped && caller.isPeer ? PEER_WIRE : wire),
        isLossy: () => drops() && !caller.isPeer,
        isCutOff,
      });
    client.on('data', (chunk: Buffer) => caller.overhear(chunk));
    this.requests = flow(client, server, upload, () => this.dropsRequests);
    this.replies = flow(server, client, download, () => this.dropsReplies);
  }

  refresh(): void {
    this.requests.refresh();
    this.replies.refresh();
  }

  /** Closes the client's side at once. The server still gets the requests that were on their way. */
  hangUp(): void {
    if (this.caller.isPeer) return;
    this.client.destroy();
    this.requests.end();
  }

  destroy(): void {
    this.client.destroy();
    this.server.destroy();
  }
}

interface RelayPlace {
  readonly kind: PortKind;
  readonly port: number;
  readonly serverPort: number;
  readonly node: Member;
  readonly partitions: Partitions;
}

/** A TCP relay in front of one port of a server, which can slow and fail connections as a network does. */
export class Relay {
  private readonly connections = new Set<RelayedConnection>();
  private readonly link: ClientLink = { upload: new Wire(), download: new Wire() };
  private readonly listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) =>
    this.accept(client),
  );

  constructor(private readonly place: RelayPlace) {}

  async open(): Promise<void> {
    await once(this.listener.listen(this.place.port, HOST), 'listening');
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

  shape({ roundTripMs = 0, uploadBytesPerSecond, downloadBytesPerSecond }: LinkShape): void {
    this.link.upload.shape(roundTripMs / 2, uploadBytesPerSecond);
    this.link.download.shape(roundTripMs / 2, downloadBytesPerSecond);
    this.refresh();
  }

  refresh(): void {
    for (const relayed of this.connections) relayed.refresh();
  }

  private accept(client: Socket): void {
    const { kind, port, serverPort, node, partitions } = this.place;
    const server = connect({ host: HOST, port: serverPort, noDelay: true, allowHalfOpen: true });
    const caller = new Caller(kind, { from: client.remotePort ?? 0, to: port }, partitions.members);
    const isCutOff = (): boolean => partitions.separates(node, caller);
    const relayed = new RelayedConnection(client, server, caller, this.link, isCutOff);
    this.connections.add(relayed);
    const closed = (socket: Socket): Promise<unknown> =>
      new Promise((resolve) => socket.once('close', resolve));
    Promise.all([closed(client), closed(server)]).then(() => this.connections.delete(relayed));
  }
}
