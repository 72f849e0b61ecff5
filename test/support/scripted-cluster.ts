import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import RedisParser from 'redis-parser';
import { onTestFinished } from 'vitest';
import { type ClusterOptions, keySlot } from '../../src';
import { connect } from './real-cluster';
import { type Resp, Status, toResp } from './resp';

export const OK = new Status('OK');

/** An answer that does what it likes with the socket. */
type Action = (socket: Socket) => unknown;
export const CUT: Action = (socket) => socket.destroy();
/** Answers neither this command nor any later one on its connection. */
export const SILENCE: Action = () => new Promise(() => {});
export const rawBytes =
  (bytes: string | Buffer): Action =>
  (socket) =>
    socket.write(bytes);

export interface Command {
  /** In upper case. */
  name: string;
  args: string[];
  node: ScriptedNode;
  /** Counts the node's connections from 1. */
  connection: number;
  /** Whether `ASKING` came just before it. */
  asking: boolean;
  /** When it arrived, by `performance.now()`. */
  at: number;
}

/** `undefined` leaves the command to `ScriptedCluster.usualAnswer`. A promise delays its connection. */
export type Answer = Resp | Action | undefined;
export type Script = (command: Command) => Answer | Promise<Answer>;

export const redirect = (kind: 'MOVED' | 'ASK', key: string, to: { address: string }) =>
  new Error(`${kind} ${keySlot(key)} ${to.address}`);

/** One listening socket on loopback. Each connection's commands are answered one at a time, in order. */
export class ScriptedNode {
  readonly host = '127.0.0.1';
  port = 0;
  connections = 0;
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer({ noDelay: true }, (socket) => this.serve(socket));

  constructor(private readonly cluster: ScriptedCluster) {}

  get address(): string {
    return `${this.host}:${this.port}`;
  }

  /** After `stop`, it listens on the same port again. */
  async listen(): Promise<void> {
    await once(this.server.listen(this.port, this.host), 'listening');
    this.port = (this.server.address() as AddressInfo).port;
  }

  get listening(): boolean {
    return this.server.listening;
  }

  get openConnections(): number {
    return this.sockets.size;
  }

  cutConnections(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  async stop(): Promise<void> {
    this.cutConnections();
    await new Promise((resolve) => this.server.close(resolve));
  }

  private serve(socket: Socket): void {
    const connection = ++this.connections;
    let turn: Promise<unknown> = Promise.resolve();
    let asking = false;
    const onCommand = ([word = '', ...args]: string[]) => {
      const name = word.toUpperCase();
      const command = { name, args, node: this, connection, asking, at: performance.now() };
      asking = name === 'ASKING';
      this.cluster.log.push(command);
      turn = turn.then(() => this.answer(command, socket));
    };
    const parser = new RedisParser({
      returnReply: onCommand,
      returnError: () => socket.destroy(),
      returnFatalError: () => socket.destroy(),
    });
    this.sockets.add(socket);
    socket.on('data', (chunk) => parser.execute(chunk));
    socket.on('close', () => this.sockets.delete(socket)).on('error', () => {});
  }

  private async answer(command: Command, socket: Socket): Promise<void> {
    if (socket.destroyed) return;
    const scripted = await this.cluster.script(command);
    const answer = scripted === undefined ? this.cluster.usualAnswer(command) : scripted;
    if (typeof answer === 'function') await answer(socket);
    else socket.write(toResp(answer));
  }
}

/** Nodes that say what a test tells them to: for what a real server cannot be made to say. */
export class ScriptedCluster {
  readonly nodes: ScriptedNode[] = [];
  /** Every command that arrived, answered or not. */
  readonly log: Command[] = [];
  /** The commands that got the usual answer from their slot's owner, or after `ASKING`. */
  readonly executed: Command[] = [];
  /** By slot. At first the first node owns them all. */
  readonly owners: (ScriptedNode | undefined)[] = [];
  script: Script = () => undefined;

  /** The nodes stop when the test ends. */
  static async start(size: number): Promise<ScriptedCluster> {
    const cluster = new ScriptedCluster();
    for (let i = 0; i < size; i++) cluster.nodes.push(new ScriptedNode(cluster));
    onTestFinished(async () => void (await Promise.all(cluster.nodes.map((node) => node.stop()))));
    await Promise.all(cluster.nodes.map((node) => node.listen()));
    cluster.owners.push(...new Array(16_384).fill(cluster.nodes[0]));
    return cluster;
  }

  get seeds(): string[] {
    return this.nodes.map(({ address }) => address);
  }

  received(name: string): Command[] {
    return this.log.filter((command) => command.name === name);
  }

  /** Gives the next commands of this name these answers, and later ones the usual. */
  answerNext(name: string, ...answers: Answer[]): void {
    this.script = (command) => (command.name === name ? answers.shift() : undefined);
  }

  /** The reply to `CLUSTER SLOTS`. */
  slotMap(): [number, number, Resp[]][] {
    const ranges: [number, number, Resp[]][] = [];
    this.owners.forEach((node, slot) => {
      if (node === undefined) return;
      const last = ranges.at(-1);
      if (last && this.owners[slot - 1] === node) last[1] = slot;
      else ranges.push([slot, slot, [node.host, node.port, `id-${node.port}`]]);
    });
    return ranges;
  }

  /** The reply of `asked` to `CLUSTER NODES`. Every node is a primary. */
  nodeList(asked: ScriptedNode): string {
    const map = this.slotMap();
    const lines = this.nodes.map((node) => {
      const ranges = map.flatMap(([first, last, [, port]]) =>
        port === node.port ? ` ${first}-${last}` : [],
      );
      const flags = node === asked ? 'myself,master' : node.listening ? 'master' : 'master,fail';
      const link = node.listening ? 'connected' : 'disconnected';
      return `id-${node.port} ${node.address}@0 ${flags} - 0 0 1 ${link}${ranges.join('')}\n`;
    });
    return lines.join('');
  }

  /** Takes a command's first argument as its key. `GET` and `MGET` give their keys back, `DEL` counts them, and the rest say OK. */
  usualAnswer(command: Command): Resp {
    const { name, args, node, asking } = command;
    if (name === 'CLUSTER') return args[0] === 'NODES' ? this.nodeList(node) : this.slotMap();
    if (name === 'PING') return new Status('PONG');
    if (name === 'EVAL' && args[1] === '0') return 1;
    const [key] = args;
    if (key === undefined || ['AUTH', 'CLIENT', 'SELECT'].includes(name)) return OK;
    const owner = this.owners[keySlot(key)];
    if (owner === undefined) return new Error('CLUSTERDOWN Hash slot not served');
    if (owner !== node && !asking) return redirect('MOVED', key, owner);
    this.executed.push(command);
    return { GET: key, MGET: args, DEL: args.length }[name] ?? OK;
  }
}

/** A scripted cluster, and a client that has its map. */
export async function startScripted(size: number, options?: ClusterOptions) {
  const cluster = await ScriptedCluster.start(size);
  return { cluster, nodes: cluster.nodes, redis: await connect(cluster, options) };
}
