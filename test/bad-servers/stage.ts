import type { Socket } from 'node:net';
import { OPEN, RESOLVE } from '../../src/operations/exactly-once/lua';
import { type Resp, Status, toResp } from '../support/resp';
import { type Answer, type Command, OK, ScriptedCluster } from '../support/scripted-cluster';
import { CappedClient } from './capped-client';

/** Gives what is said in place of the honest reply, or nothing to let that stand. */
export type Lie = (command: Command, honest: Resp) => Answer;

/** Lies about one command, named by its first word or two. */
export const about =
  (words: string, answer: Answer): Lie =>
  ({ name, args }) =>
    `${name} ${args[0]} `.startsWith(`${words} `) ? answer : undefined;

/** The reply to `COMMAND INFO` for a command whose keys are counted by its first argument. */
export function commandInfo(firstKey: Resp = 1): Resp {
  const begin = ['type', 'index', 'spec', ['index', 1]];
  const find = ['type', 'keynum', 'spec', ['keynumidx', 0, 'firstkey', firstKey, 'keystep', 1]];
  return [['module.do', -3, ['write'], 0, 0, 0, [], [], [['begin_search', begin, 'find_keys', find]], []]];
}

const REPLIES: Record<string, (args: string[], node: Command['node']) => Resp> = {
  BLPOP: ([key]) => [key, 'item'],
  'CLIENT ID': () => 7,
  'CLUSTER NODES': (_, { port, address }) =>
    `id-${port} ${address}@1 myself,master - 0 0 1 connected 0-16383\n`,
  'COMMAND INFO': () => commandInfo(),
  DBSIZE: () => 1,
  EVAL([lua, , first, , ...rest]) {
    if (!first?.startsWith('slotwise:ledger:') || lua === OPEN) return 1;
    // A group, or the question after it, gets a receipt. A transaction's entry is a list.
    return lua === RESOLVE || rest.includes('') ? [[0, 1]] : [1];
  },
  EVALSHA: (args, node) => REPLIES.EVAL(args, node),
  EXISTS: (keys) => keys.length,
  HELLO: () => ['server', 'redis', 'version', '7.2.0'],
  HGETALL: () => ['field', 'value'],
  HSCAN: ([, cursor]) => (cursor === '0' ? ['5', ['field', 'value']] : ['0', []]),
  INCR: () => 1,
  KEYS: () => ['key'],
  PTTL: () => -1,
  'PUBSUB NUMSUB': ([, channel]) => [channel, 1],
  RANDOMKEY: () => 'key',
  SCAN: ([cursor]) => (cursor === '0' ? ['5', ['key']] : ['0', []]),
  'SCRIPT EXISTS': () => [1],
  WAIT: () => 1,
  XREAD: (args) => [[args.at(-2), []]],
  XREVRANGE: () => [['1-1', ['field', 'value']]],
};

export const invalidation = (keys: Resp) =>
  Buffer.concat([Buffer.from('>'), toResp(['invalidate', keys]).subarray(1)]);

const PUSHES = {
  SUBSCRIBE: ['message', 'a', 'hello'],
  PSUBSCRIBE: ['pmessage', 'a', 'a', 'hello'],
  SSUBSCRIBE: ['smessage', 'a', 'hello'],
};

/** A cluster that answers each of `CALLS` as a real one would, except where `lie` speaks, and a client of it. */
export class Stage {
  client: CappedClient;
  lie: Lie = () => undefined;
  private readonly transactions = new Map<Socket, Resp[]>();
  private readonly subscribers = new Map<Socket, Resp>();
  private readonly trackers = new Set<Socket>();

  private constructor(readonly cluster: ScriptedCluster) {
    cluster.script = (command) => (socket) => this.serve(command, socket);
  }

  static async start(call: string, lie?: Lie, size = 1): Promise<Stage> {
    const stage = new Stage(await ScriptedCluster.start(size));
    stage.lie = lie ?? stage.lie;
    stage.client = await CappedClient.open(stage.cluster, call);
    return stage;
  }

  /** With a client that has already made its call once, so that a short deadline is not spent on connecting. */
  static async warm(call: string, size = 1): Promise<Stage> {
    const stage = await Stage.start(call, undefined, size);
    await stage.expectRecovery();
    stage.cluster.log.length = 0;
    return stage;
  }

  get address(): string {
    return this.cluster.nodes[0].address;
  }

  expectRecovery(story?: string): Promise<void> {
    this.lie = () => undefined;
    // A lie that is well formed may have been cached.
    for (const socket of this.trackers) socket.write(invalidation(null));
    return this.client.expectRecovery(story);
  }

  private async serve(command: Command, socket: Socket): Promise<void> {
    await this.say(command, this.honestReply(command, socket), socket);
    if (command.name !== 'PUBLISH') return;
    for (const [subscriber, push] of this.subscribers)
      await this.say({ ...command, name: 'PUSH' }, push, subscriber);
  }

  private say(command: Command, honest: Resp, socket: Socket): unknown {
    const lie = this.lie(command, honest);
    return typeof lie === 'function' ? lie(socket) : socket.write(toResp(lie === undefined ? honest : lie));
  }

  private honestReply(command: Command, socket: Socket): Resp {
    const { name, args, node } = command;
    const queued = this.transactions.get(socket);
    if (name === 'MULTI') {
      this.transactions.set(socket, []);
      return OK;
    }
    if (name === 'EXEC') {
      this.transactions.delete(socket);
      return queued;
    }
    if (args[0] === 'TRACKING') this.trackers.add(socket);
    if (name.endsWith('SUBSCRIBE')) {
      if (PUSHES[name]) this.subscribers.set(socket, PUSHES[name]);
      else this.subscribers.delete(socket);
      return [name.toLowerCase(), args[0], 1];
    }
    if (name === 'PING' && this.subscribers.has(socket)) return ['pong', ''];
    const special = REPLIES[name] ?? REPLIES[`${name} ${args[0]}`];
    const reply = special ? special(args, node) : this.cluster.usualAnswer(command);
    queued?.push(reply);
    return queued ? new Status('QUEUED') : reply;
  }
}
