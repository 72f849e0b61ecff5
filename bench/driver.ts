import { inspect } from 'node:util';
import type { FullClient } from './clients/client';
import type { Task } from './tasks/task';

export interface Round {
  readonly operations: number;
  readonly elapsedMs: number;
  /** User and system time of the whole process, with its native and garbage-collecting threads. */
  readonly clientCpuUs: number;
  /** A sample, spread evenly over the round. */
  readonly latenciesUs: number[];
}

const LATENCY_SAMPLES = 2000;

/** Keeps a task's callers at work, a round at a time, and checks every reply. */
export class Driver {
  private started = 0;
  private operationsPerMs = 0;
  /** The round goes on while fewer than this many operations have been started. */
  private lastTurn = 0;
  private endsAt = 0;
  private timeEvery = 1;
  private latenciesUs: number[] = [];

  /** `callers` has each caller's client. */
  constructor(
    private readonly callers: FullClient[],
    private readonly task: Task,
  ) {}

  async round(durationMs: number): Promise<Round> {
    // Reading the clock twice for each operation would be a tenth of what the fastest clients spend on it.
    // The step is odd so that it does not keep picking the same place in a burst of 16 or 256.
    this.timeEvery = Math.floor((this.operationsPerMs * durationMs) / LATENCY_SAMPLES) | 1;
    this.latenciesUs = [];
    this.lastTurn = this.task.spendsInputs ? this.started + this.task.inputs.length : Infinity;
    this.endsAt = performance.now() + durationMs;

    const startedBefore = this.started;
    const cpuBefore = process.cpuUsage();
    const start = performance.now();
    await Promise.all(this.callers.map((client) => this.keepCalling(client)));
    const elapsedMs = performance.now() - start;
    const { user, system } = process.cpuUsage(cpuBefore);

    const operations = this.started - startedBefore;
    this.operationsPerMs = operations / elapsedMs;
    return { operations, elapsedMs, clientCpuUs: user + system, latenciesUs: this.latenciesUs };
  }

  private async keepCalling(client: FullClient): Promise<void> {
    const { task, timeEvery } = this;
    const { inputs } = task;
    while (this.started < this.lastTurn) {
      const turn = this.started++;
      const input = inputs[turn % inputs.length];
      const timed = turn % timeEvery === 0;
      const start = timed ? performance.now() : 0;
      const reply = await task.run(client, input);
      if (timed) {
        const end = performance.now();
        this.latenciesUs.push((end - start) * 1000);
        // A timer would never fire among callers that a cache answers without the event loop.
        if (end >= this.endsAt) this.lastTurn = 0;
      }
      if (!task.isRight(reply, input)) throw new Error(`Wrong reply ${brief(reply)} to ${brief(input)}`);
    }
  }
}

function brief(value: unknown): string {
  return inspect(value, { maxArrayLength: 3, maxStringLength: 24, breakLength: Infinity }).slice(0, 200);
}
