import { AsyncLocalStorage } from 'node:async_hooks';
import { type Call, type Intent, now, type Sighting, type Terms } from '../history';
import { tokenOf } from '../keys';
import type { Report } from './terms';

/** Thrown by a caller that has been given a reply which cannot be its own. */
export class WrongReply extends Error {}

const emptyReport = (): Report => ({ calls: [], events: [], done: [] });

/** Hands its records to the explorer as it goes, so that this process's heap holds only what the client keeps. */
export class Recorder {
  /** Each call runs in a context of its own, as a service's requests do. */
  readonly context = new AsyncLocalStorage<object>();
  /** The settled calls whose context has not been collected. */
  readonly retained = new Set<string>();
  unsettled = 0;
  private report = emptyReport();
  private count = 0;
  private readonly contexts = new FinalizationRegistry((name: string) => this.retained.delete(name));

  constructor(private readonly client: string) {}

  /** Makes the call at once, and never rejects. */
  async call(intent: Intent, terms: Terms, make: (token: string) => Promise<unknown>): Promise<void> {
    const { client } = this;
    const number = this.count++;
    const call: Call = { ...intent, ...terms, client, number, token: tokenOf(client, number), start: now() };
    const context = {};
    this.report.calls.push(call);
    this.unsettled++;
    try {
      call.reply = await this.context.run(context, make, call.token);
    } catch (thrown) {
      const { code = 'no code', outcome = 'no outcome', message } = thrown as NonNullable<Call['error']>;
      if (thrown instanceof WrongReply) call.wrong = message;
      else call.error = { code, outcome, message };
    }
    this.report.calls.push({ ...call, ...terms, end: now() });
    this.unsettled--;
    const name = `${call.token} ${call.work}`;
    this.retained.add(name);
    this.contexts.register(context, name);
  }

  note(sighting: Sighting): void {
    this.report.events.push({ ...sighting, client: this.client, at: now() });
  }

  complain(check: string, detail: unknown): void {
    this.note({ type: 'nuisance', check, detail: String(detail) });
  }

  flush(...done: number[]): void {
    const { calls, events } = this.report;
    if (calls.length + events.length + done.length === 0) return;
    this.report = emptyReport();
    process.send?.({ calls, events, done } satisfies Report, () => {});
  }
}
