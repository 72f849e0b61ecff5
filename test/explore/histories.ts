import { judge } from '../../explore/checks';
import type { Call, ClientEvent, Execution, History, Sighting, Trouble } from '../../explore/history';
import { FIRST_TOKEN, keysOf, logsOf, TAGS, tokenOf } from '../../explore/keys';
import { drawPlan } from '../../explore/plan';

const SHARDS = [0, 1, 2].map((shard) => [`primary${shard}`, `replica${shard}`]);
/** The keys of a tag on `primary0`, and of one on `primary1`. */
export const [KEYS, OTHER_KEYS] = TAGS.map(keysOf);

/** A minute on a healthy cluster, to which a test adds what happened. Times are in milliseconds from its start. */
export class Story {
  readonly history: History = {
    plan: { ...drawPlan(1), roundTripMs: 0 },
    start: 0,
    end: 60_000,
    calls: [],
    events: [],
    executions: [],
    troubles: [],
    tenures: TAGS.map((tag, i) => ({ tag, node: `primary${i % 3}`, from: 0, until: Infinity })),
    shards: SHARDS,
    stored: Object.fromEntries(TAGS.flatMap((tag) => logsOf(keysOf(tag))).map((log) => [log, [FIRST_TOKEN]])),
    strangers: ['stranger'],
  };

  /** The names of the checks that it fails. */
  get breaches(): string[] {
    return [...new Set(judge(this.history).map(({ check }) => check))];
  }

  call(start: number, fields: Partial<Call> = {}): Call {
    const { calls } = this.history;
    const { client = 'c1' } = fields;
    const number = calls.length;
    const usual = { work: 'any', key: KEYS.log, timeoutMs: 30_000, end: start + 5 };
    calls.push({ ...usual, client, number, token: tokenOf(client, number), start, ...fields });
    return calls[number];
  }

  /** An append that ran, was kept and got its reply. */
  append(start: number, fields: Partial<Call> = {}, ranAt = start + 1): Call {
    const call = this.call(start, { effect: 'append', end: ranAt + 1, ...fields });
    const log = this.history.stored[call.key];
    log.push(call.token);
    call.reply ??= log.join('').length;
    return this.ran(call, ranAt);
  }

  read(start: number, reply: string | null, fields: Partial<Call> = {}): Call {
    return this.call(start, { effect: 'read', reply, client: 'c2', ...fields });
  }

  ran(call: Call, at: number, node: Execution['node'] = 'primary0'): Call {
    this.history.executions.push({ token: call.token, node, at });
    return call;
  }

  trouble(kind: Trouble['kind'], from: number, until: number, fields: Partial<Trouble> = {}): void {
    this.history.troubles.push({ kind, nodes: ['primary0'], from, until, ...fields });
  }

  see(at: number, sighting: Sighting, client = 'c1'): void {
    this.history.events.push({ ...sighting, client, at } as ClientEvent);
  }

  promote(at: number): void {
    for (const tenure of this.history.tenures.filter(({ node }) => node === 'primary0')) {
      tenure.until = at;
      this.history.tenures.push({ tag: tenure.tag, node: 'replica0', from: at, until: Infinity });
    }
  }
}

export const failure = (code: string, outcome: string): Pick<Call, 'error'> => ({
  error: { code, outcome, message: code },
});
