import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Assignment, Order, Report } from './client/terms';
import { type Call, type ClientEvent, now } from './history';

const EXIT_MS = 10_000;

/** The explorer's handle on one client's process, and its record of all that the client reported. */
export class ClientProcess {
  /** By number. */
  readonly calls: Call[] = [];
  readonly events: ClientEvent[] = [];
  private readonly id: string;
  private readonly child: ChildProcess;
  private readonly ended: Promise<unknown[]>;
  private readonly onDone: (() => void)[] = [];

  constructor(program: string, assignment: Assignment) {
    this.id = assignment.plan.id;
    this.child = fork(program, [JSON.stringify(assignment)], {
      execArgv: ['--disable-warning=ExperimentalWarning'],
      env: { ...process.env, NODE_OPTIONS: '' },
      silent: true,
    });
    this.ended = once(this.child, 'close');
    for (const output of [this.child.stdout, this.child.stderr])
      output?.on('data', (text) => this.complain('output from the process', String(text)));
    this.child.on('message', ({ calls, events, done }: Report) => {
      for (const call of calls) this.calls[call.number] = call;
      this.events.push(...events);
      for (const number of done) this.onDone[number]?.();
    });
  }

  /** Resolves once the order has been carried out, or after `patienceMs`: the history shows what held it up. */
  async order(order: Order, patienceMs: number): Promise<void> {
    const done = new Promise<void>((resolve) => {
      this.child.send({ number: this.onDone.push(resolve) - 1, order }, () => {});
    });
    await Promise.race([done, this.ended, sleep(patienceMs, undefined, { ref: false })]);
  }

  /** Stops the process for a time, as a serverless platform does between calls. */
  async suspend(ms: number): Promise<void> {
    this.child.kill('SIGSTOP');
    await sleep(ms);
    this.child.kill('SIGCONT');
  }

  async close(): Promise<void> {
    void this.order({ type: 'close' }, 0);
    const [code, signal] = await Promise.race([this.ended, sleep(EXIT_MS, [], { ref: false })]);
    if (code === undefined) this.complain('the process was kept alive after close()', `for ${EXIT_MS} ms`);
    else if (code !== 0) this.complain('the process crashed', `with ${signal ?? code}`);
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }

  private complain(check: string, detail: string): void {
    this.events.push({ type: 'nuisance', check, detail, client: this.id, at: now() });
  }
}
