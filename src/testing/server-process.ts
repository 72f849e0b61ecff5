import type { ChildProcess } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../admin/cluster/poll';
import { SlotwiseError } from '../base/errors';
import { blockUntilState } from './process-state';
import { isAlive, kill, type Workspace } from './workspace';

const LOG_LINES_SHOWN = 6;

/** One server program with its folder, through any number of stops and starts. */
export class ServerProcess {
  frozen = false;
  private child: ChildProcess | undefined;
  private readonly configFile: string;
  private readonly logFile: string;

  constructor(
    private readonly workspace: Workspace,
    private readonly program: string,
    folder: string,
    config: string,
  ) {
    this.configFile = join(folder, 'server.conf');
    this.logFile = join(folder, 'server.log');
    writeFileSync(this.configFile, config);
  }

  get pid(): number {
    return this.child?.pid as number;
  }

  get alive(): boolean {
    return this.child !== undefined && isAlive(this.child);
  }

  /** Readiness is read from the log: dialling the port could reach a stranger who got there first. */
  async start(): Promise<void> {
    this.child = this.workspace.spawn(this.program, [this.configFile], this.logFile);
    await waitFor('the server to start', async () => {
      this.workspace.requireOpen();
      const { alive } = this;
      const log = readFileSync(this.logFile, 'utf8');
      if (!alive) throw this.startFailure(log);
      return /ready to accept connections/i.test(log) ? undefined : 'it has not said that it is ready';
    });
  }

  async kill(): Promise<void> {
    if (this.child) await kill(this.child);
    this.frozen = false;
  }

  /** Asks more than once, because a server declines to exit while it writes its first append-only file. */
  async shutDown(): Promise<void> {
    this.thaw();
    await waitFor('the server to shut down', async () =>
      this.alive && this.child?.kill('SIGTERM') ? 'it is still running' : undefined,
    );
  }

  /**
   * Stops the server between two turns of its event loop, and before this process can send it more.
   * Stopped mid-turn, it would on waking answer some connections before it looked at the others.
   */
  freeze(): void {
    if (this.frozen) return;
    blockUntilState(this.pid, 'S');
    this.child?.kill('SIGSTOP');
    blockUntilState(this.pid, 'T');
    this.frozen = true;
  }

  thaw(): void {
    this.child?.kill('SIGCONT');
    this.frozen = false;
  }

  private startFailure(log: string): SlotwiseError {
    const code = /Address (already )?in use/.test(log) ? 'EADDRINUSE' : 'SERVER_FAILED';
    const tail = log.trim().split('\n').slice(-LOG_LINES_SHOWN).join('\n');
    const message = `${this.program} exited while starting${tail ? `:\n${tail}` : ', and printed nothing.'}`;
    return new SlotwiseError(code, message, { outcome: 'not-applied' });
  }
}
