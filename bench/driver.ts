import { inspect } from 'node:util';
import type { Client } from './clients/client';
import type { Task } from './tasks';

export interface Round {
  readonly operations: number;
  readonly elapsedMs: number;
  /** User and system time of the whole process, with its native and garbage-collecting threads. */
  readonly clientCpuUs: number;
  /** A sample, spread evenly over the round. */
  readonly latenciesUs: number[];
}

const LATENCY_SAMPLES = 2000;

/** Keeps a task's callers busy on one client, a round at a time, and checks every reply. */
export class Driver {
  private started = 0;
  private operationsPerMs = 0;
  private running = false;
  private endsAt = 0;
  private timeEvery = 1;
  private latenciesUs: number[] = [];

  constructor(
    private readonly client: Client,
    private readonly task: Task,
    private readonly callers: number,
  ) {}

  async round(durationMs: number): Promise<Round> {
    // Reading the clock twice for each operation would be a tenth of what the fastest clients spend on it.
    // The step is odd so that it does not keep picking the same place in a burst of 16 or 256.
    this.timeEvery = Math.floor((this.operationsPerMs * durationMs) / LATENCY_SAMPLES) | 1;
    this.latenciesUs = [];
    this.running = true;
    this.endsAt = performance.now() + durationMs;

    const startedBefore = this.started;
    const cpuBefore = process.cpuUsage();
    const start = performance.now();
    await Promise.all(Array.from({ length: this.callers }, () => this.keepCalling()));
    const elapsedMs = performance.now() - start;
    const { user, system } = process.cpuUsage(cpuBefore);

    const operations = this.started - startedBefore;
    this.operationsPerMs = operations / elapsedMs;
    return { operations, elapsedMs, clientCpuUs: user + system, latenciesUs: this.latenciesUs };
  }

  private async keepCalling(): Promise<void> {
    const { client, task, timeEvery } = this;
    const { inputs } = task;
    while (this.running) {
      const turn = this.started++;
      const input = inputs[turn % inputs.length];
      const timed = turn % timeEvery === 0;
      const start = timed ? performance.now() : 0;
      const reply = await task.run(client, input);
      if (timed) {
        const end = performance.now();
        this.latenciesUs.push((end - start) * 1000);
        // A timer would never fire among callers that a cache answers without the event loop.
        if (end >= this.endsAt) this.running = false;
      }
      if (!task.isRight(reply, input)) throw new Error(`Wrong reply ${brief(reply)} to ${brief(input)}`);
    }
  }
}

function brief(value: unknown): string {
  return inspect(value, { maxArrayLength: 3, maxStringLength: 24, breakLength: Infinity }).slice(0, 200);
}
