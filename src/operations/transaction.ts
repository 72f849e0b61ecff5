import { SlotwiseError } from '../base/errors';
import { callSettings } from '../base/options';
import { type CommandFacts, expand, keyPositions, lookup, resolve } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { firstWide, type RawReply, serverError } from '../protocol/replies';
import { integerTooWide } from '../routing/failures';
import { type Envelope, NO_FRAME, NO_SLOT, type Receiver, Request } from '../routing/request';
import { shapeReply, stripPrefix } from '../routing/shapes';
import { checkNotRefused, commonSlot, distinctKeys, unsupported } from './command';
import { DefinedScript } from './defined-script';
import { protect } from './exactly-once';
import { execReply, inTransaction } from './exec-reply';
import { callsFunction } from './loaded-code';
import { addPrefix } from './prefix';
import { type BatchPlan, Results } from './results';
import { Deferred, type Scope } from './scope';
import { emptyReply, expiringSet, isSplittable, splitArguments } from './split-arguments';

const WIDE = { bigints: true };

/** One of the caller's commands. It is one frame, but for an `mset` with an expiry, or an empty list. */
interface Entry {
  facts: CommandFacts;
  keys: Field[];
  frames: Frame[];
  shape: CommandFacts['shape'];
  script: DefinedScript | undefined;
}

/** Sends the transaction's request. `watch` puts its own in the place of the router's. */
export interface Committer {
  /** Keys that count as the transaction's, with a command that makes the server count them too. */
  readonly guard?: { keys: Field[]; frame: Frame };
  commit(request: Request, replies: Promise<RawReply>): Promise<RawReply>;
}

/** Commands on one slot, sent between `MULTI` and `EXEC` as one request, so they run once or not at all. */
export class Transaction implements BatchPlan {
  readonly name = 'multi';
  private readonly entries: Entry[] = [];
  private node: string | undefined = undefined;

  constructor(
    private readonly scope: Scope,
    private readonly committer?: Committer,
  ) {}

  get size(): number {
    return this.entries.length;
  }

  add(named: CommandFacts, given: unknown[], typed: boolean): void {
    const facts = resolve(named, given);
    this.entries.push(this.entryFor(facts, given, typed));
  }

  /** `NOSCRIPT` would come when it is too late to take the other commands back, so a script goes whole. */
  addScript(script: DefinedScript, givenKeys: unknown, args: unknown): void {
    const { keys, rest } = script.command(this.scope, givenKeys, args);
    const frame = script.inTransaction(rest);
    if (this.scope.settings.exactlyOnce) DefinedScript.byFrame.set(frame, script);
    this.entries.push({ facts: script.facts, keys, frames: [frame], shape: undefined, script });
  }

  async run(): Promise<Results> {
    const { scope, entries, committer } = this;
    const results = new Results(entries.length, scope.settings.keyPrefix);
    const deferred = new Deferred<RawReply>();
    const unknown = entries.filter(({ facts }) => facts.assumed);
    const lookUp = (): Promise<unknown> =>
      Promise.all(unknown.map(({ facts }) => scope.state.catalog.lookUp(scope, facts)));
    if (committer && unknown.length > 0) await lookUp();
    const request =
      unknown.length > 0 && !committer ? this.provisional(deferred, lookUp) : this.request(deferred);
    if (committer === undefined) {
      if (entries.some(({ frames }) => frames.length > 0)) scope.router.submit(request);
      else deferred.resolve([]);
    }
    try {
      const replies = await (committer?.commit(request, deferred.promise) ?? deferred.promise);
      this.collect(replies as RawReply[], request, results);
    } catch (error) {
      if (committer) throw error;
      for (const [index, { keys }] of entries.entries()) results.fail(index, keys[0], error as SlotwiseError);
    }
    return results;
  }

  private entryFor(facts: CommandFacts, given: unknown[], typed: boolean): Entry {
    checkNotRefused(facts);
    if (facts.spread) {
      throw unsupported(
        facts.name,
        `${facts.name} would reach only the transaction's own node: run it outside multi()`,
      );
    }
    const { keyPrefix } = this.scope.settings;
    const split =
      !facts.singleKey && isSplittable(facts) ? splitArguments(facts, given, keyPrefix) : undefined;
    const fields = split?.fields ?? toFields(facts.name, expand(facts, given));
    // What is assumed is planned again, from these very fields.
    if (keyPrefix !== '' && !split && !facts.assumed) addPrefix(keyPrefix, facts, fields);
    const keys =
      facts.singleKey && fields.length > 0
        ? [fields[0] as Field]
        : keyPositions(facts, fields).map((at) => fields[at] as Field);
    const ttlMs = split?.ttlMs;
    let frames: Frame[];
    if (ttlMs !== undefined) frames = keys.map((_, i) => expiringSet(fields, 2 * i, ttlMs));
    else
      frames =
        split && fields.length === 0
          ? []
          : [this.scope.state.code.inTransaction(new Frame(facts.word, fields))];
    return { facts, keys, frames, shape: typed ? facts.shape : undefined, script: undefined };
  }

  private provisional(receiver: Receiver, lookUp: () => Promise<unknown>): Request {
    const request = new Request(
      multiFacts(false),
      NO_SLOT,
      undefined,
      NO_FRAME,
      this.scope.settings,
      receiver,
      0,
    );
    request.provisional = { lookUp, replan: () => this.request(receiver) };
    return request;
  }

  private request(receiver: Receiver): Request {
    const { scope, entries } = this;
    const guard = this.committer?.guard;
    const keys = [...(guard?.keys ?? [])];
    const frames = guard ? [guard.frame] : [];
    for (const entry of entries) {
      if (entry.facts.assumed) {
        const args = [...(entry.frames[0] as Frame).fields];
        Object.assign(
          entry,
          this.entryFor(resolve(scope.state.catalog.settled(entry.facts), args), args, false),
        );
      }
      for (const key of entry.keys) keys.push(key);
      for (const frame of entry.frames) frames.push(frame);
    }
    const facts = multiFacts(entries.every((entry) => entry.facts.repeatable));
    // Wide integers are judged command by command, once the replies are apart.
    const settings = callSettings(scope.settings, WIDE);
    const slot = commonSlot('A transaction', keys);
    const request = new Request(
      facts,
      slot,
      distinctKeys(keys),
      inTransaction(frames),
      settings,
      receiver,
      0,
    );
    request.replies = frames.length + 2;
    request.envelope = this.envelope(frames.some(callsFunction));
    if (settings.exactlyOnce) protect(request, scope);
    return request;
  }

  private envelope(callsFunctions: boolean): Envelope {
    return {
      // A missing function would be found out when it is too late to take the other commands back.
      prepare: (_request, _node, connection) => {
        if (callsFunctions) this.scope.state.code.offerLibraries(connection);
        return false;
      },
      open: (sealed, request) => {
        this.node = request.node?.label;
        return execReply(sealed, request);
      },
    };
  }

  private collect(replies: RawReply[], request: Request, results: Results): void {
    const { bigints, keyPrefix } = this.scope.settings;
    let next = this.committer?.guard ? 1 : 0;
    for (let index = 0; index < this.entries.length; index++) {
      const { facts, keys, frames, shape, script } = this.entries[index] as Entry;
      const own = frames.length === 1 ? undefined : replies.slice(next, next + frames.length);
      const sealed = own
        ? (own.find((item) => item instanceof Error) ?? emptyReply(facts))
        : (replies[next] as RawReply);
      const reply = script ? script.open(sealed, request) : sealed;
      const wide = bigints ? undefined : firstWide(reply);
      next += frames.length;
      if (keyPrefix !== '') stripPrefix(keyPrefix, facts, reply);
      if (reply instanceof Error) results.fail(index, keys[0], this.failure(facts, reply));
      else if (wide !== undefined) results.fail(index, keys[0], integerTooWide(facts.name, wide, this.node));
      else results.values[index] = shape ? shapeReply(shape, reply, bigints) : reply;
    }
  }

  private failure({ name, atomic }: CommandFacts, error: Error): SlotwiseError {
    if (error instanceof SlotwiseError) return error;
    return serverError(error, {
      outcome: atomic ? 'not-applied' : 'unknown',
      command: name,
      node: this.node,
    });
  }
}

const MULTI_FACTS: CommandFacts[] = [];

function multiFacts(repeatable: boolean): CommandFacts {
  MULTI_FACTS[Number(repeatable)] ??= { ...(lookup('MULTI') as CommandFacts), repeatable };
  return MULTI_FACTS[Number(repeatable)] as CommandFacts;
}
