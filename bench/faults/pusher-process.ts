import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ClientName } from '../clients';
import { endOf, startWorker } from '../worker-process';
import type { Assignment } from './pusher';
import { LISTS, type News, type Write } from './writes';

const START_MS = 20_000;
/** How long after the load stops a call may take to settle. */
const DRAIN_MS = 10_000;
const STDERR_KEPT = 2000;

/** The parent's handle on one client's process, and its record of what that client reported. */
export class PusherProcess {
  /** By list, then by number. */
  readonly writes: Write[][] = Array.from({ length: LISTS }, () => []);
  /** Why the process ended, if it did so unasked. */
  crash: string | undefined;
  private readonly child: ChildProcess;
  private readonly ended: Promise<void>;
  private readonly firstNews: Promise<unknown>;
  private readonly drained: Promise<void>;
  private stderr = '';

  constructor(
    readonly client: ClientName,
    seeds: string[],
  ) {
    // Some peers log each failure, so output is kept only to explain a crash.
    this.child = startWorker('faults/pusher', { client, seeds } satisfies Assignment, ['ignore', 'pipe']);
    this.child.stderr?.setEncoding('utf8').on('data', (text) => {
      this.stderr = (this.stderr + text).slice(-STDERR_KEPT);
    });
    this.ended = endOf(this.child).then((reason) => {
      if (!this.child.killed) this.crash = `${reason}\n${this.stderr}`.trim();
    });
    this.firstNews = once(this.child, 'message').catch(() => {});
    this.drained = new Promise((resolve) => {
      this.child.on('message', ({ writes, drained }: News) => {
        for (const write of writes) (this.writes[write.list] as Write[])[write.number] = write;
        if (drained) resolve();
      });
    });
  }

  started(): Promise<void> {
    return this.waitFor(this.firstNews, START_MS);
  }

  /** Stops the load, and gives the calls that are still out time to settle. */
  async drain(): Promise<void> {
    // With a callback, sending to a process that has crashed raises no error.
    this.child.send('stop', () => {});
    await this.waitFor(this.drained, DRAIN_MS);
    await this.stop();
  }

  async stop(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }

  private async waitFor(event: Promise<unknown>, limitMs: number): Promise<void> {
    await Promise.race([event, this.ended, sleep(limitMs, undefined, { ref: false })]);
  }
}
