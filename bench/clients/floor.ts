// The least that a cluster client on slotwise's packages must do: hash, encode, one write for each tick, parse.
// It has no redirects, deadlines, reconnects or argument checks, so the gap to it is what those cost.
import { connect, type Socket } from 'node:net';
import keySlot from 'cluster-key-slot';
import Denque from 'denque';
import Parser from 'redis-parser';
import { type Client, parseSeed } from './client';

interface Waiter {
  resolve(reply: unknown): void;
  reject(error: Error): void;
}

class Connection {
  private readonly socket: Socket;
  private readonly waiters = new Denque<Waiter>();
  private unsent = '';

  constructor(host: string, port: number) {
    const parser = new Parser({
      returnReply: (reply: unknown) => this.waiters.shift()?.resolve(reply),
      returnError: (error: Error) => this.waiters.shift()?.reject(error),
    });
    this.socket = connect({ host, port, noDelay: true }).on('data', (chunk) => parser.execute(chunk));
  }

  send(request: string, waiter: Waiter): void {
    if (this.unsent === '') process.nextTick(this.flush);
    this.unsent += request;
    this.waiters.push(waiter);
  }

  ask<Reply>(request: string): Promise<Reply> {
    return new Promise((resolve, reject) => this.send(request, { resolve, reject }));
  }

  close(): void {
    this.socket.destroy();
  }

  private readonly flush = (): void => {
    this.socket.write(this.unsent);
    this.unsent = '';
  };
}

const bulk = (text: string): string => `$${Buffer.byteLength(text)}\r\n${text}\r\n`;
const encode = (args: string[]): string => `*${args.length}\r\n${args.map(bulk).join('')}`;
const encodeGet = (key: string): string => `*2\r\n$3\r\nGET\r\n${bulk(key)}`;
const encodeSet = (key: string, value: string): string => `*3\r\n$3\r\nSET\r\n${bulk(key)}${bulk(value)}`;

/** Gathers the replies to several commands behind one promise. */
class Batch {
  readonly replies: unknown[];
  missing: number;

  constructor(
    size: number,
    readonly resolve: (replies: unknown[]) => void,
    readonly reject: (error: Error) => void,
  ) {
    this.replies = new Array(size);
    this.missing = size;
  }
}

class BatchPart implements Waiter {
  constructor(
    private readonly batch: Batch,
    private readonly index: number,
  ) {}

  resolve(reply: unknown): void {
    const { batch } = this;
    batch.replies[this.index] = reply;
    if (--batch.missing === 0) batch.resolve(batch.replies);
  }

  reject(error: Error): void {
    this.batch.reject(error);
  }
}

function toObject(pairs: string[]): Record<string, string> {
  const hash: Record<string, string> = {};
  for (let i = 0; i < pairs.length; i += 2) hash[pairs[i] as string] = pairs[i + 1] as string;
  return hash;
}

/** The connection to each slot's primary, by slot. */
async function connectToOwners(seed: string): Promise<Connection[]> {
  const { host, port } = parseSeed(seed);
  const first = new Connection(host, port);
  const ranges = await first.ask<[number, number, [string, number]][]>(encode(['CLUSTER', 'SLOTS']));
  first.close();

  const byAddress = new Map<string, Connection>();
  const owners = new Array<Connection>(16_384);
  for (const [start, end, [ownerHost, ownerPort]] of ranges) {
    const address = `${ownerHost}:${ownerPort}`;
    const connection = byAddress.get(address) ?? new Connection(ownerHost || host, ownerPort);
    byAddress.set(address, connection);
    owners.fill(connection, start, end + 1);
  }
  return owners;
}

export async function open([seed]: string[]): Promise<Client> {
  if (seed === undefined) throw new Error('The floor client needs a seed');
  const owners = await connectToOwners(seed);
  const ownerOf = (key: string): Connection => owners[keySlot(key)] as Connection;

  function runBatch<Item>(items: Item[], send: (item: Item, part: BatchPart) => void): Promise<unknown[]> {
    return new Promise((resolve, reject) => {
      const batch = new Batch(items.length, resolve, reject);
      for (let i = 0; i < items.length; i++) send(items[i] as Item, new BatchPart(batch, i));
    });
  }

  return {
    call: (command, key, ...args) => ownerOf(key).ask(encode([command, key, ...args])),
    get: (key) => ownerOf(key).ask(encodeGet(key)),
    set: (key, value) => ownerOf(key).ask(encodeSet(key, value)),
    rpush: (key, item) => ownerOf(key).ask(encode(['RPUSH', key, item])),
    hgetall: (key) =>
      ownerOf(key)
        .ask<string[]>(`*2\r\n$7\r\nHGETALL\r\n${bulk(key)}`)
        .then(toObject),
    mget: (keys) => runBatch(keys, (key, part) => ownerOf(key).send(encodeGet(key), part)),
    mset: (entries) =>
      runBatch(Object.keys(entries), (key, part) =>
        ownerOf(key).send(encodeSet(key, entries[key] as string), part),
      ).then((replies) => replies[0]),
    pipeline: (steps) =>
      runBatch(steps, ({ key, value }, part) =>
        ownerOf(key).send(value === undefined ? encodeGet(key) : encodeSet(key, value), part),
      ),
    close() {
      for (const connection of new Set(owners)) connection.close();
    },
  };
}
