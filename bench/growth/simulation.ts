import { EventEmitter, once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import RedisParser from 'redis-parser';
import { keySlot } from '../../src';
import { type Resp, Status, toResp } from '../../test/support/resp';

/** `keys` asks for a key in each range of slots, and `rotate` gives each range to the next node. */
export type Order = 'keys' | 'rotate' | { awaitMaps: number };

const SLOTS = 16_384;
const HOST = '127.0.0.1';

const keyInSlot: string[] = [];
for (let i = 0, found = 0; found < SLOTS; i++) {
  if (keyInSlot[keySlot(`key:${i}`)] === undefined) found++;
  keyInSlot[keySlot(`key:${i}`)] = `key:${i}`;
}

/** A cluster too large to run: loopback listeners that give a slot map, redirect, and confirm subscriptions. */
export class Simulation {
  private readonly servers: Server[];
  private readonly sockets = new Set<Socket>();
  private readonly events = new EventEmitter();
  private ports: number[] = [];
  private map: Buffer = Buffer.alloc(0);

  /** The slots are cut into equal ranges, which are dealt to the nodes in turn. */
  constructor(
    nodes: number,
    private readonly ranges: number,
  ) {
    this.servers = Array.from({ length: nodes }, () =>
      createServer({ noDelay: true }, (socket) => this.serve(socket)),
    );
  }

  get seeds(): string[] {
    return [`${HOST}:${this.ports[0]}`];
  }

  async start(): Promise<this> {
    await Promise.all(this.servers.map((server) => once(server.listen(0, HOST), 'listening')));
    this.deal(this.servers.map((server) => (server.address() as AddressInfo).port));
    return this;
  }

  async obey(order: Order): Promise<unknown> {
    if (order === 'keys') return this.eachRange((first) => keyInSlot[first]);
    if (order === 'rotate') this.deal([...this.ports.slice(1), ...this.ports.slice(0, 1)]);
    // The request that follows the last of these shows that the client has dealt with it.
    else for (let i = 0; i <= order.awaitMaps; i++) await once(this.events, 'map');
    return null;
  }

  async stop(): Promise<void> {
    for (const socket of this.sockets) socket.destroy();
    await Promise.all(this.servers.map((server) => once(server.close(), 'close')));
  }

  private eachRange<Item>(make: (first: number, last: number) => Item): Item[] {
    const startOf = (range: number): number => Math.ceil((range * SLOTS) / this.ranges);
    return Array.from({ length: this.ranges }, (_, range) => make(startOf(range), startOf(range + 1) - 1));
  }

  private ownerOf(slot: number): number {
    return this.ports[Math.floor((slot * this.ranges) / SLOTS) % this.ports.length] as number;
  }

  private deal(ports: number[]): void {
    this.ports = ports;
    const member = (port: number): Resp => [HOST, port, String(port).padStart(40, '0'), []];
    this.map = toResp(this.eachRange((first, last) => [first, last, member(this.ownerOf(first))]));
  }

  private serve(socket: Socket): void {
    const replies: Buffer[] = [];
    const parser = new RedisParser({
      returnReply: (command) => replies.push(this.answer(command as string[], socket.localPort)),
      returnError: () => socket.destroy(),
    });
    this.sockets.add(socket);
    socket.on('close', () => this.sockets.delete(socket)).on('error', () => {});
    socket.on('data', (chunk) => {
      parser.execute(chunk);
      socket.write(Buffer.concat(replies.splice(0)));
    });
  }

  private answer([name = '', key = '']: string[], port: number | undefined): Buffer {
    if (name === 'CLUSTER') {
      this.events.emit('map');
      return this.map;
    }
    if (name.endsWith('SUBSCRIBE')) return toResp([name.toLowerCase(), key, 1]);
    if (name !== 'GET') return toResp(new Status(name === 'PING' ? 'PONG' : 'OK'));
    const slot = keySlot(key);
    const owner = this.ownerOf(slot);
    return toResp(owner === port ? key : new Error(`MOVED ${slot} ${HOST}:${owner}`));
  }
}
