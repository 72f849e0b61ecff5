import { SlotwiseError } from '../../base/errors';
import { callSettings } from '../../base/options';
import { type CommandSpec, expand, keyPositions, lookup, resolve } from '../../commands';
import { stripPrefix, transformReply } from '../../commands/replies';
import { type Field, Frame, toFields } from '../../protocol/encode';
import { firstUnsafeInteger, type RawReply, serverError } from '../../protocol/reader';
import { unsafeIntegerError } from '../../routing/errors';
import { SENT_WHOLE } from '../../routing/key-locks';
import { NO_FRAME, NO_SLOT, type Receiver, Request, type RequestHooks } from '../../routing/request';
import { checkSupported, distinctKeys, placeholder, unsupported } from '../command';
import { commonSlot, refusal } from '../common-slot';
import { type CallContext, Deferred } from '../context';
import type { Command } from '../exactly-once/work';
import { writeOf } from '../exactly-once/write';
import { addPrefix, prefixed } from '../prefix';
import type { DefinedScript } from '../scripts/defined';
import type { ScriptCall } from '../scripts/script';
import { SlotGuard, usesOneKey } from '../scripts/slot-guard';
import { emptyReply, expiringSet, isSplittable, splitArguments } from './multi-key-arguments';
import { type BatchPlan, Results } from './results';
import { type QueuedCommand, TransactionHooks } from './transaction-hooks';

const AS_BIGINTS = { bigints: true };

const MULTI: CommandSpec = { ...(lookup('MULTI') as CommandSpec), retryable: false };
const MULTI_OF_READS: CommandSpec = { ...MULTI, retryable: true };
const SWEEPING_MULTI: CommandSpec = { ...MULTI, changesAnyKey: 'always' };

/** One of the caller's commands. It is one on the wire, but for an `mset` with an expiry, or an empty list. */
interface Entry {
  spec: CommandSpec;
  keys: Field[];
  commands: Command[];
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
  private hooks: TransactionHooks | undefined = undefined;

  constructor(
    private readonly context: CallContext,
    private readonly committer?: Committer,
  ) {}

  get size(): number {
    return this.entries.length;
  }

  private get spec(): CommandSpec {
    const { entries } = this;
    if (entries.every(({ spec }) => spec.retryable)) return MULTI_OF_READS;
    return entries.some(({ spec, keys }) => keys.length === 0 && spec.changesAnyKey) ? SWEEPING_MULTI : MULTI;
  }

  add(named: CommandSpec, given: unknown[]): void {
    const spec = resolve(named, given);
    this.entries.push(this.entryFor(spec, given));
  }

  addScript(script: DefinedScript, keys: unknown, args: unknown): void {
    const call = script.call(this.context.settings, keys, args);
    this.entries.push({ spec: call.spec, keys: call.keys, commands: [call] });
  }

  async run(): Promise<Results> {
    const { context, entries, committer } = this;
    const results = new Results(entries.length, context.settings.keyPrefix);
    const deferred = new Deferred<RawReply>();
    const isKnown = !entries.some(({ spec }) => spec.assumed);
    // A watch's transaction is for one connection, and has no place in any order to keep.
    if (!isKnown && committer?.guard) await this.lookUp();
    let request: Request;
    try {
      request = isKnown || committer?.guard ? this.request(deferred) : this.placeholder(deferred);
    } catch (error) {
      return refusal(context, error);
    }
    if (committer === undefined) {
      if (entries.some(({ commands }) => commands.length > 0)) context.router.submit(request);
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

  private entryFor(spec: CommandSpec, given: unknown[]): Entry {
    checkSupported(spec);
    if (spec.fanOut) {
      throw unsupported(
        spec.name,
        `${spec.name} would reach only the transaction's own node: run it outside multi()`,
      );
    }
    const { keyPrefix } = this.context.settings;
    const split = !spec.singleKey && isSplittable(spec) ? splitArguments(spec, given, keyPrefix) : undefined;
    const fields = split?.fields ?? toFields(spec.name, expand(spec, given));
    // What is assumed is planned again, from these very fields.
    if (keyPrefix !== '' && !split && !spec.assumed) addPrefix(keyPrefix, spec, fields);
    const keys =
      spec.singleKey && fields.length > 0
        ? [fields[0] as Field]
        : keyPositions(spec, fields).map((at) => fields[at] as Field);
    const ttlMs = split?.ttlMs;
    if (ttlMs !== undefined)
      return { spec, keys, commands: keys.map((_, i) => expiringSet(fields, 2 * i, ttlMs)) };
    return {
      spec,
      keys,
      commands: split && fields.length === 0 ? [] : [new Frame(spec.word, fields)],
    };
  }

  private lookUp(isWanted?: () => boolean): Promise<unknown> {
    const { context, entries } = this;
    const unknown = entries.filter(({ spec }) => spec.assumed);
    return Promise.all(
      unknown.map(({ spec }) => context.state.catalog.lookUp(context, spec, NO_SLOT, isWanted)),
    );
  }

  private placeholder(receiver: Receiver): Request {
    const { settings } = this.context;
    const keys = this.entries.flatMap(({ spec, keys, commands }) =>
      spec.assumed ? (commands[0] as Frame).fields.map((field) => prefixed(settings.keyPrefix, field)) : keys,
    );
    const like = { spec: this.spec, slot: NO_SLOT, frame: NO_FRAME, settings, receiver, index: 0 };
    return placeholder(
      like,
      keys,
      (isWanted) => this.lookUp(isWanted),
      () => this.request(receiver),
    );
  }

  private request(receiver: Receiver): Request {
    const { context, entries } = this;
    const guard = this.committer?.guard;
    const keys = [...(guard?.keys ?? [])];
    const commands: Command[] = guard ? [guard.frame] : [];
    const queued: QueuedCommand[] = guard ? [guard.frame] : [];
    for (const entry of entries) {
      if (entry.spec.assumed) {
        const args = [...(entry.commands[0] as Frame).fields];
        Object.assign(entry, this.entryFor(resolve(context.state.catalog.settled(entry.spec), args), args));
      }
      for (const key of entry.keys) keys.push(key);
      for (const command of entry.commands) {
        const mayBeRaw = command instanceof Frame && !entry.spec.singleKey;
        commands.push(command);
        queued.push(
          (mayBeRaw && context.state.scripts.callFor(command, entry.spec, entry.keys, true)) || command,
        );
      }
    }
    // Unsafe integers are judged command by command, once the replies are apart.
    const settings = callSettings(context.settings, AS_BIGINTS);
    const slot = commonSlot(context.router.topology, 'A transaction', keys);
    const hooks = new TransactionHooks(queued, context.state.scripts);
    const request = new Request(this.spec, slot, distinctKeys(keys), hooks.frame, settings, receiver, 0);
    this.hooks = hooks;
    if (hooks.hasScripts && keys.length > 0) request.lock = { keys, shareGroup: SENT_WHOLE };
    const isGuarded = hooks.hasScripts || commands.length > 1;
    const once = settings.exactlyOnce
      ? writeOf(request, context, commands, isGuarded, (replies) => hooks.fromReplies(replies, request))
      : undefined;
    // With exactlyOnce the commands run in a script, where the server checks the keys of each in turn.
    const mayFollowKey = (): boolean =>
      hooks.hasScripts
        ? usesOneKey(request, ...queued.filter((one): one is ScriptCall => !(one instanceof Frame)))
        : entries.every((entry) => entry.keys.length < 2);
    request.hooks =
      hooks.hasScripts || (once && isGuarded)
        ? new SlotGuard(once ?? hooks, context.router.topology, mayFollowKey)
        : ((once ?? hooks) as RequestHooks);
    return request;
  }

  private collect(replies: RawReply[], results: Results): void {
    const { bigints, keyPrefix } = this.context.settings;
    const node = this.hooks?.node;
    let next = this.committer?.guard ? 1 : 0;
    for (let index = 0; index < this.entries.length; index++) {
      const { spec, keys, commands } = this.entries[index] as Entry;
      const own = commands.length === 1 ? undefined : replies.slice(next, next + commands.length);
      const reply = own
        ? (own.find((item) => item instanceof Error) ?? emptyReply(spec))
        : (replies[next] as RawReply);
      const unsafeInteger = bigints ? undefined : firstUnsafeInteger(reply);
      next += commands.length;
      if (keyPrefix !== '') stripPrefix(keyPrefix, spec, reply);
      if (reply instanceof Error) results.fail(index, keys[0], this.failure(spec, reply));
      else if (unsafeInteger !== undefined)
        results.fail(index, keys[0], unsafeIntegerError(spec.name, unsafeInteger, node));
      else results.values[index] = spec.shape ? transformReply(spec.shape, reply, bigints) : reply;
    }
  }

  private failure({ name, atomic }: CommandSpec, error: Error): SlotwiseError {
    if (error instanceof SlotwiseError) return error;
    return serverError(error, {
      outcome: atomic ? 'not-applied' : 'unknown',
      command: name,
      node: this.hooks?.node,
    });
  }
}
