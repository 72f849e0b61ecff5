import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { LISTS, type Write } from '../faults/writes';
import { endOf, startWorker } from '../worker-process';
import type { Answers, Assignment, Message, Progress } from './terms';

/** The parent's handle on the client's process, and its record of all that the client reported. */
export class ClientProcess {
  /** By list, then by number. */
  readonly writes: Write[][] = Array.from({ length: LISTS }, () => []);
  readonly popped = new Set<string>();
  readonly errors: Progress['errors'] = [];
  calls = 0;
  readonly started: Promise<unknown>;
  private readonly child: ChildProcess;
  private readonly ended: Promise<string>;
  private onAnswer = (_answer: unknown): void => {};

  constructor(assignment: Assignment) {
    this.child = startWorker('soak/client', assignment, ['inherit', 'inherit']);
    this.ended = endOf(this.child);
    this.started = this.unlessEnded(once(this.child, 'message'));
    this.child.on('message', (message: Message) => {
      if ('answer' in message) this.onAnswer(message.answer);
      else this.record(message.progress);
    });
  }

  /** One question at a time. */
  ask<Question extends keyof Answers>(question: Question): Promise<Answers[Question]> {
    this.child.send(question, () => {});
    return this.unlessEnded(
      new Promise((resolve) => {
        this.onAnswer = resolve as (answer: unknown) => void;
      }),
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }

  private record({ writes, popped, errors, calls }: Progress): void {
    for (const write of writes) (this.writes[write.list] as Write[])[write.number] = write;
    for (const name of popped) this.popped.add(name);
    this.errors.push(...errors);
    this.calls += calls;
  }

  private unlessEnded<Value>(event: Promise<Value>): Promise<Value> {
    const crash = this.ended.then((reason) => Promise.reject(new Error(`The client crashed: ${reason}`)));
    return Promise.race([event, crash]);
  }
}
