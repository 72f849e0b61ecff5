import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

const PATIENCE_MS = 1000;
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

/** The letter that `ps` shows: `S` asleep, `T` stopped, `Z` dead but not reaped. Empty if there is none. */
export function processState(pid: number): string {
  if (process.platform !== 'linux') {
    const { stdout } = spawnSync('/bin/ps', ['-o', 'state=', '-p', String(pid)], { encoding: 'utf8' });
    return stdout.trim().charAt(0);
  }
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    return stat.charAt(stat.lastIndexOf(')') + 2);
  } catch {
    return '';
  }
}

/** Holds the event loop, so that no client in this process sends anything meanwhile. Gives up after a second. */
export function blockUntilState(pid: number, state: 'S' | 'T'): void {
  const deadline = performance.now() + PATIENCE_MS;
  while (processState(pid) !== state && performance.now() < deadline) Atomics.wait(neverNotified, 0, 0, 0.2);
}
