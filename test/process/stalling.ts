import { execFileSync } from 'node:child_process';
import { stat } from 'node:fs';
import type { TestNode } from '../../src/testing';

/** Blocks this process, as a busy loop or SIGSTOP does. */
export function stall(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** The second command is sent after the first's reply, so by its own reply the server has written to all its clients. */
const SENDER = `
  const socket = require('net').connect(process.argv[1], '127.0.0.1');
  socket.write(process.argv[2] + '\\r\\n');
  socket.once('data', () => socket.end('PING\\r\\n').resume());`;

/** Has another process run an inline command, while this one is blocked. */
export function runWhileStalled({ port }: TestNode, command: string): void {
  execFileSync(process.execPath, ['-e', SENDER, String(port), command]);
}

/** The places in the event loop from which a function can be run. */
export const PHASES = {
  'a timer': (run) => setTimeout(run, 0),
  'an I/O callback': (run) => stat('.', run),
  'an immediate': (run) => setImmediate(run),
};

export function from<T>(phase: string, run: () => T): Promise<Awaited<T>> {
  return new Promise((resolve) => PHASES[phase](() => resolve(run() as Awaited<T>)));
}
