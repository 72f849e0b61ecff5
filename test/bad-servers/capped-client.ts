import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import type { ScriptedCluster } from '../support/scripted-cluster';
import { CALLS } from './calls';

const HEAP_MIB = 96;
/** Node and the TypeScript loader take about 100 of these. */
const RESIDENT_MIB = 320;
/** For a call that should end well before its deadline, however loaded the machine is. */
const AMPLE_MS = 10_000;

export interface Ending {
  value?: unknown;
  code?: string;
  outcome?: string;
  node?: string;
  message?: string;
  /** The stack of a rejection that is not a `SlotwiseError`. */
  foreign?: string;
}

let child: ChildProcess;
let exited: Promise<unknown[]>;
let printed = '';
let lastId = 0;
const awaited = new Map<number, (answer: never) => void>();

function order<Answer>(order: string, details = {}): Promise<Answer> {
  const answer = new Promise<Answer>((resolve) => awaited.set(++lastId, resolve));
  child.send({ id: lastId, order, ...details }, () => {});
  const crash = exited.then(() => Promise.reject(new Error(`The client's process ended:\n${printed}`)));
  return Promise.race([answer, crash]);
}

/** Runs the file's clients in one process, which must stay within its memory, print nothing and exit by itself. */
export function shareCappedProcess(): void {
  beforeAll(async () => {
    child = fork(new URL('capped-process.ts', import.meta.url), {
      execArgv: [`--max-old-space-size=${HEAP_MIB}`, '--import', 'tsx'],
      serialization: 'advanced',
      silent: true,
    });
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (printed += text));
    child.on('message', ({ id, answer }) => awaited.get(id)(answer));
    exited = once(child, 'exit');
    await order('peakMiB');
    return () => void child.kill('SIGKILL');
  });
  afterAll(async () => {
    const peakMiB = await order('peakMiB');
    child.disconnect();
    expect(await exited).toEqual([0, null]);
    expect(printed).toBe('');
    expect(peakMiB).toBeLessThan(RESIDENT_MIB);
  });
}

/** A client in that process, for making one of `CALLS`. Its seed is the cluster's first node. */
export class CappedClient {
  private readonly client = ++lastId;
  private closed: Promise<void> | undefined;

  private constructor(private readonly name: string) {}

  static async open({ nodes }: ScriptedCluster, name: string): Promise<CappedClient> {
    const opened = new CappedClient(name);
    const ports = nodes.map(({ port }) => port);
    const { keyPrefix } = CALLS[name];
    await order('open', { client: opened.client, seeds: nodes[0].address, ports, keyPrefix });
    onTestFinished(() => opened.close());
    return opened;
  }

  call(timeoutMs = AMPLE_MS): Promise<Ending> {
    return order('call', { client: this.client, name: this.name, timeoutMs });
  }

  /** The last of the trouble may still be on its way, so the call has a few tries. */
  async expectRecovery(story?: string): Promise<void> {
    await expect
      .poll(() => this.call(), { timeout: 2 * AMPLE_MS, interval: 20, message: story })
      .toEqual({ value: CALLS[this.name].gives });
  }

  close(): Promise<void> {
    this.closed ??= order('close', { client: this.client });
    return this.closed;
  }
}
