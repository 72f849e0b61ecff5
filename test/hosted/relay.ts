import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import Parser from 'redis-parser';
import { type Resp, toResp } from '../support/resp';

/** One client's connection, as a habit sees it. */
export interface Visit {
  /** The commands that came before this one, each as its first two words. */
  readonly earlier: string[];
  hangUp(): void;
}

/**
 * What a service does with a command: gives its own `reply`, has the server `run` another, or leaves it be.
 * The words are bytes, one to a character.
 */
export type Habit = (command: string[], visit: Visit) => { reply: Resp } | { run: string[] } | undefined;

export interface Habits {
  /** Commands and subcommands, such as `CLIENT ID`, that get `refusal`. */
  withheld?: string[];
  refusal?: string;
  /** Each sees what those before it have made of the command. */
  others?: Habit[];
  /** A connection is closed after this long with no bytes either way. */
  idleMs?: number;
  /** A reply that is never passed on: the connection is closed in its place. */
  closesAt?: RegExp;
  /** The relay then speaks TLS. */
  certificate?: { cert: string; key: string };
}

/**
 * A reply of the relay's own must keep its place among the server's, which it does not parse. So the server is sent
 * a command that it does not know, and names it in an error: in any state, and in RESP2 and RESP3 alike.
 */
const PLACEHOLDER = /-ERR unknown command .imitated-(\d+)[^\r]*\r\n/g;
/** In a slot map, a list of nodes or a redirect. Test servers and relays both have ports of five digits. */
const PORT = /(?<=:)\d{5}(?=\r\n|@)/g;

export const headOf = (command: string[]) => command.slice(0, 2).join(' ').toUpperCase();
export const isOneOf = (head: string, names: string[]) =>
  names.some((name) => head === name || head.startsWith(`${name} `));

/** Stands in front of real servers on loopback, a port for each, and gives them a service's habits. */
export class Relay {
  /** By a server's port, the one that it is announced at and reached by. */
  readonly ports = new Map<number, number>();
  /** Every command that clients have sent, and the first words of each connection's. */
  readonly log: string[][] = [];
  readonly visits: Visit[] = [];
  private readonly listeners = new Map<number, ReturnType<typeof createServer>>();
  private readonly links = new Set<{ client: Socket; server: Socket; isDeaf: boolean; isMute: boolean }>();

  private constructor(public habits: Habits) {}

  static async before(servers: { port: number }[], habits: Habits = {}): Promise<Relay> {
    const relay = new Relay(habits);
    for (const { port } of servers) {
      const accept = (client: Socket) => relay.accept(client, port);
      const { certificate } = habits;
      // A client's end is answered only once the server has seen it, as with no relay between them.
      const options = { allowHalfOpen: true, ...certificate };
      const listener = certificate ? createTlsServer(options, accept) : createServer(options, accept);
      await once(listener.listen(0, '127.0.0.1'), 'listening');
      relay.listeners.set(port, listener);
      relay.ports.set(port, (listener.address() as AddressInfo).port);
    }
    return relay;
  }

  get seed(): string {
    return `127.0.0.1:${[...this.ports.values()][0]}`;
  }

  get openConnections(): number {
    return this.links.size;
  }

  received(name: string): string[][] {
    return this.log.filter((command) => isOneOf(headOf(command), [name]));
  }

  /** The present connections stay open, and carry nothing more. */
  silence(): void {
    for (const link of this.links) link.isDeaf = link.isMute = true;
  }

  /** The present connections bring no more replies. Gives the function that ends them. */
  loseReplies(): () => void {
    const links = [...this.links];
    for (const link of links) link.isMute = true;
    return () => {
      for (const { client } of links) client.destroy();
    };
  }

  /** The server is still announced, but its port takes no connection. */
  shut({ port }: { port: number }): void {
    this.listeners.get(port).close();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const listener of this.listeners.values()) listener.close();
    for (const { client } of this.links) client.destroy();
  }

  private accept(client: Socket, port: number): void {
    const server = connect({ host: '127.0.0.1', port, noDelay: true });
    const link = { client, server, isDeaf: false, isMute: false };
    const hangUp = () => {
      link.isDeaf = true;
      server.end();
    };
    const visit = { earlier: [], hangUp };
    const replies: Resp[] = [];
    const returnReply = (words: Buffer[]) => {
      const command = words.map((word) => word.toString('latin1'));
      this.log.push(command);
      const fate = this.fateOf(command, visit);
      visit.earlier.push(headOf(command));
      const sent = 'reply' in fate ? [`imitated-${replies.push(fate.reply) - 1}`] : fate.run;
      if (!link.isDeaf) server.write(toResp(sent.map((word) => Buffer.from(word, 'latin1'))));
    };
    const parser = new Parser({
      returnBuffers: true,
      returnReply,
      returnError: hangUp,
      returnFatalError: hangUp,
    });
    let partLine = '';
    server.on('data', (chunk) => {
      const text = partLine + chunk.toString('latin1');
      partLine = text.slice(text.lastIndexOf('\n') + 1);
      const lines = text
        .slice(0, text.length - partLine.length)
        .replace(PLACEHOLDER, (_, index) => toResp(replies[index]).toString('latin1'))
        .replace(PORT, (announced) => String(this.ports.get(Number(announced)) ?? announced));
      if (this.habits.closesAt?.test(lines)) client.destroy();
      else if (!link.isMute) client.write(lines, 'latin1');
    });
    this.links.add(link);
    this.visits.push(visit);
    client.setNoDelay(true).setTimeout(this.habits.idleMs ?? 0, hangUp);
    client.on('data', (chunk) => parser.execute(chunk)).on('error', () => {});
    client.on('end', hangUp);
    client.on('close', () => this.links.delete(link) && server.end());
    server.on('close', () => client.end()).on('error', () => {});
  }

  private fateOf(command: string[], visit: Visit): ReturnType<Habit> {
    const { withheld = [], refusal = 'ERR unknown command', others = [] } = this.habits;
    if (isOneOf(headOf(command), withheld)) return { reply: new Error(refusal) };
    let run = command;
    for (const habit of others) {
      const fate = habit(run, visit) ?? { run };
      if ('reply' in fate) return fate;
      run = fate.run;
    }
    return { run };
  }
}
