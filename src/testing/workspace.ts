import { type ChildProcess, spawn } from 'node:child_process';
import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SlotwiseError } from '../base/errors';

/**
 * Reads lists of process groups until its input closes, then kills those of the last list and removes
 * the folder. The input closes however this process ends, SIGKILL included, so no signal handler is needed.
 * Removal is retried because a dying server can still create a file.
 */
const GUARDIAN = `
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
`;

/** A temporary folder and the processes that run in it. None of it outlives this process. */
export class Workspace {
  readonly folder = mkdtempSync(join(tmpdir(), 'slotwise-'));
  private readonly running = new Set<ChildProcess>();
  private readonly claims = new Set<Socket>();
  private readonly guardian = spawn('/bin/sh', ['-c', GUARDIAN, 'slotwise-guardian', this.folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  private readonly removed = ended(this.guardian);
  private closed = false;

  constructor() {
    // A guardian that someone killed must not take the test process with it.
    this.guardian.stdin.on('error', () => {});
  }

  requireOpen(): void {
    if (this.closed)
      throw new SlotwiseError('CLOSED', 'The cluster has been stopped.', { outcome: 'not-applied' });
  }

  /** Runs a program in a process group of its own, which takes in the children that it forks. */
  spawn(program: string, args: string[], logFile: string): ChildProcess {
    this.requireOpen();
    const log = openSync(logFile, 'w');
    const child = spawn(program, args, { detached: true, stdio: ['ignore', log, log] });
    this.running.add(child);
    this.informGuardian();
    closeSync(log);
    ended(child).then(() => {
      this.running.delete(child);
      this.informGuardian();
    });
    return child;
  }

  /**
   * Keeps other workspaces, in any process, off a port until this one closes, even while its server is down.
   * The token is the UDP port of the same number. Rejects with `EADDRINUSE` if another holds it.
   */
  async claimPort(host: string, port: number): Promise<void> {
    const claim = createSocket('udp4').unref();
    try {
      await once(claim.bind({ address: host, port, exclusive: true }), 'listening');
      this.requireOpen();
      this.claims.add(claim);
    } catch (error) {
      claim.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all(Array.from(this.running, kill));
    for (const claim of this.claims) claim.close();
    this.claims.clear();
    this.guardian.stdin.end();
    await this.removed;
  }

  private informGuardian(): void {
    this.guardian.stdin.write(`${Array.from(this.running, ({ pid }) => pid).join(' ')}\n`);
  }
}

export function isAlive(child: ChildProcess): boolean {
  return child.pid !== undefined && child.exitCode === null && child.signalCode === null;
}

/** Kills the child with any forks of its own, and waits for it to exit. */
export async function kill(child: ChildProcess): Promise<void> {
  if (!isAlive(child)) return;
  try {
    process.kill(-(child.pid as number), 'SIGKILL');
  } catch {
    // The group has exited, and the event that says so is on its way.
  }
  await ended(child);
}

function ended(child: ChildProcess): Promise<unknown> {
  return new Promise((resolve) => child.once('exit', resolve).once('error', resolve));
}
