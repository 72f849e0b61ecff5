import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { keySlot } from '../../src';
import { type Resp, toResp } from '../support/resp';
import {
  type Command,
  OK,
  redirect,
  type ScriptedCluster,
  type ScriptedNode,
} from '../support/scripted-cluster';

/** What befalls the next command to reach a node. */
export type Mishap = 'cut before' | 'cut after' | 'delay' | 'CLUSTERDOWN' | 'LOADING';

export interface Run {
  id: number;
  key: string;
}

interface Refused {
  id: number;
  error: Error;
  /** Commands that arrive before this time were written before the client could have seen the refusal. */
  until: number;
}

const DELAY_MS = 15;

/**
 * Plays servers that migrate slots key by key, by the real rules for `MOVED`, `ASK` and `TRYAGAIN`. Each
 * write carries its id as its value, and each reply names its command, so a mismatch shows.
 */
export class RandomCluster {
  /** Every write that ran, in order. */
  readonly runs: Run[] = [];
  private readonly migrations = new Map<number, { target: ScriptedNode; moved: Set<string> }>();
  private readonly mishaps = new Map<ScriptedNode, Mishap[]>();
  private readonly refused = new Map<string, Refused>();

  constructor(private readonly cluster: ScriptedCluster) {
    for (const node of cluster.nodes) this.mishaps.set(node, []);
    cluster.script = (command) =>
      ['GETSET', 'GET', 'MSET', 'MGET'].includes(command.name) ? this.serve(command) : undefined;
  }

  /** Moves one key to the slot's target, which is `to` if the slot is not migrating yet. */
  migrate(key: string, to: ScriptedNode): void {
    const slot = keySlot(key);
    const migration = this.migrations.get(slot) ?? { target: to, moved: new Set<string>() };
    if (migration.target === this.cluster.owners[slot]) return;
    migration.moved.add(key);
    this.migrations.set(slot, migration);
  }

  /** Gives the key's slot to its target, or at one stroke to `to`. */
  handOver(key: string, to: ScriptedNode): void {
    const slot = keySlot(key);
    this.cluster.owners[slot] = this.migrations.get(slot)?.target ?? to;
    this.migrations.delete(slot);
  }

  plan(node: ScriptedNode, mishap: Mishap): void {
    this.mishaps.get(node)?.push(mishap);
  }

  finishMigrations(): void {
    for (const [slot, { target }] of this.migrations) this.cluster.owners[slot] = target;
    this.migrations.clear();
  }

  private serve(command: Command) {
    const { name, args, node, connection } = command;
    const mishap = this.mishaps.get(node)?.shift();
    const isWrite = name.endsWith('SET');
    const keys = isWrite ? args.filter((_, i) => i % 2 === 0) : args;
    const id = Number(args[1]);
    const place = (key: string) => `${node.port} ${connection} ${key}`;
    return async (socket) => {
      if (mishap === 'cut before') return socket.destroy();
      // Order is not promised where a node becomes available between two commands on the wire, so none does.
      const standing = keys
        .map((key) => this.refused.get(place(key)))
        .find((refused) => refused && id > refused.id && command.at < refused.until);
      const unavailable = mishap === 'CLUSTERDOWN' || mishap === 'LOADING' ? new Error(mishap) : undefined;
      const error = standing?.error ?? unavailable ?? this.redirection(command, keys);
      if (isWrite && !error) for (const key of keys) this.runs.push({ id, key });
      if (mishap === 'cut after') return socket.destroy();
      if (mishap === 'delay') await sleep(DELAY_MS);
      if (error && isWrite && keys.length === 1) void this.standBy(place(keys[0]), id, error);
      const replies: Record<string, Resp> = { GETSET: args[1], GET: args[0], MSET: OK, MGET: args };
      socket.write(toResp(error ?? replies[name]));
    };
  }

  private async standBy(place: string, id: number, error: Error): Promise<void> {
    const refused = { id, error, until: Infinity };
    this.refused.set(place, refused);
    for (let turn = 0; turn < 4; turn++) await nextTurn();
    refused.until = performance.now();
  }

  private redirection({ node, asking }: Command, keys: string[]): Error | undefined {
    const [key] = keys;
    const owner = this.cluster.owners[keySlot(key)] as ScriptedNode;
    const migration = this.migrations.get(keySlot(key));
    const moved = keys.filter((key) => migration?.moved.has(key)).length;
    const isTarget = node === migration?.target && asking;
    if (node !== owner && !isTarget) return redirect('MOVED', key, owner);
    if (moved > 0 && moved < keys.length) return new Error('TRYAGAIN Multiple keys request');
    return migration && moved > 0 && !isTarget ? redirect('ASK', key, migration.target) : undefined;
  }
}
