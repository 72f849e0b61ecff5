import { SlotwiseError } from '../base/errors';
import { callSettings } from '../base/options';
import { type CommandFacts, expand, keyPositions, lookup, resolve } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { firstWide, type RawReply, serverError } from '../protocol/replies';
import { integerTooWide } from '../routing/failures';
import { SENT_WHOLE } from '../routing/key-locks';
import { type Envelope, NO_FRAME, NO_SLOT, type Receiver, Request } from '../routing/request';
import { shapeReply, stripPrefix } from '../routing/shapes';
import { checkNotRefused, commonSlot, distinctKeys, unsupported } from './command';
import type { DefinedScript } from './defined-script';
import { onceEnvelope } from './exactly-once';
import type { Command } from './ledger-work';
import { addPrefix } from './prefix';
import { type BatchPlan, Results } from './results';
import { Deferred, type Scope } from './scope';
import { hasLoneKey, SlotGuard } from './slot-guard';
import { emptyReply, expiringSet, isSplittable, splitArguments } from './split-arguments';
import { type Queued, TransactionEnvelope } from './transaction-envelope';

const WIDE = { bigints: true };

/** One of the caller's commands. It is one on the wire, but for an `mset` with an expiry, or an empty list. */
interface Entry {
  facts: CommandFacts;
  keys: Field[];
  commands: Command[];
  shape: CommandFacts['shape'];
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
  private envelope: TransactionEnvelope | undefined = undefined;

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

  addScript(script: DefinedScript, keys: unknown, args: unknown): void {
    const call = script.call(this.scope.settings, keys, args);
    this.entries.push({ facts: call.facts, keys: call.keys, commands: [call], shape: undefined });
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
      if (entries.some(({ commands }) => commands.length > 0)) scope.router.submit(request);
      else deferred.resolve([]);
    }
    try {
      const replies = await (committer?.commit(request, deferred.promise) ?? deferred.promise);
      this.collect(replies as RawReply[], results);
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
    const shape = typed ? facts.shape : undefined;
    if (ttlMs !== undefined)
      return { facts, keys, commands: keys.map((_, i) => expiringSet(fields, 2 * i, ttlMs)), shape };
    return {
      facts,
      keys,
      commands: split && fields.length === 0 ? [] : [new Frame(facts.word, fields)],
      shape,
    };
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
    const commands: Command[] = guard ? [guard.frame] : [];
    const queued: Queued[] = guard ? [guard.frame] : [];
    for (const entry of entries) {
      if (entry.facts.assumed) {
        const args = [...(entry.commands[0] as Frame).fields];
        Object.assign(
          entry,
          this.entryFor(resolve(scope.state.catalog.settled(entry.facts), args), args, false),
        );
      }
      for (const key of entry.keys) keys.push(key);
      for (const command of entry.commands) {
        const mayBeRaw = command instanceof Frame && !entry.facts.singleKey;
        commands.push(command);
        queued.push(
          (mayBeRaw && scope.state.code.callFor(command, entry.facts, entry.keys, true)) || command,
        );
      }
    }
    const facts = multiFacts(entries.every((entry) => entry.facts.repeatable));
    // Wide integers are judged command by command, once the replies are apart.
    const settings = callSettings(scope.settings, WIDE);
    const slot = commonSlot('A transaction', keys);
    const envelope = new TransactionEnvelope(queued, scope.state.code);
    const request = new Request(facts, slot, distinctKeys(keys), envelope.frame, settings, receiver, 0);
    this.envelope = envelope;
    if (envelope.hasScripts && keys.length > 0) request.claim = { keys, lane: SENT_WHOLE };
    const once = settings.exactlyOnce ? onceEnvelope(request, scope, commands, envelope) : undefined;
    // With exactlyOnce the commands run in a script, where the server checks the keys of each in turn.
    const mayFollowKey = envelope.hasScripts
      ? hasLoneKey(request)
      : entries.every((entry) => entry.keys.length < 2);
    request.envelope =
      envelope.hasScripts || (once && commands.length > 1)
        ? new SlotGuard(once ?? envelope, scope.router.topology, mayFollowKey)
        : ((once ?? envelope) as Envelope);
    return request;
  }

  private collect(replies: RawReply[], results: Results): void {
    const { bigints, keyPrefix } = this.scope.settings;
    const node = this.envelope?.node;
    let next = this.committer?.guard ? 1 : 0;
    for (let index = 0; index < this.entries.length; index++) {
      const { facts, keys, commands, shape } = this.entries[index] as Entry;
      const own = commands.length === 1 ? undefined : replies.slice(next, next + commands.length);
      const reply = own
        ? (own.find((item) => item instanceof Error) ?? emptyReply(facts))
        : (replies[next] as RawReply);
      const wide = bigints ? undefined : firstWide(reply);
      next += commands.length;
      if (keyPrefix !== '') stripPrefix(keyPrefix, facts, reply);
      if (reply instanceof Error) results.fail(index, keys[0], this.failure(facts, reply));
      else if (wide !== undefined) results.fail(index, keys[0], integerTooWide(facts.name, wide, node));
      else results.values[index] = shape ? shapeReply(shape, reply, bigints) : reply;
    }
  }

  private failure({ name, atomic }: CommandFacts, error: Error): SlotwiseError {
    if (error instanceof SlotwiseError) return error;
    return serverError(error, {
      outcome: atomic ? 'not-applied' : 'unknown',
      command: name,
      node: this.envelope?.node,
    });
  }
}

const MULTI_FACTS: CommandFacts[] = [];

function multiFacts(repeatable: boolean): CommandFacts {
  MULTI_FACTS[Number(repeatable)] ??= { ...(lookup('MULTI') as CommandFacts), repeatable };
  return MULTI_FACTS[Number(repeatable)] as CommandFacts;
}
