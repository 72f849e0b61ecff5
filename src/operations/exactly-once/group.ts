import type { CallSettings } from '../../base/options';
import { now } from '../../base/timers';
import type { CommandSpec } from '../../commands';
import { unexpectedReply } from '../../commands/replies';
import type { PendingCommand } from '../../connection/matcher';
import type { Node } from '../../nodes/node';
import { chain, type Field, Frame } from '../../protocol/encode';
import { errorCode, type RawReply } from '../../protocol/reader';
import { NO_FRAME, Resend } from '../../routing/request';
import { HalfMigrated, retryableErrorIn } from '../../routing/retry-table';
import { type Script, UNFENCED } from '../scripts/script';
import type { Channel } from './channel';
import type { Ledger } from './ledger';
import { LEDGER_SCRIPT, NOT_RUN, refusalIn, TURNED_AWAY, UNKNOWABLE } from './lua';
import type { Write } from './write';

/** So much holds a server for about half a millisecond. Each command of a transaction counts twice, as it is checked first. */
const MOST_COMMANDS = 128;
const MOST_BYTES = 64 * 1024;
/** A proxy may limit a command's arguments, as ElastiCache Serverless does to 3,999. The script's own come on top. */
const MOST_ARGUMENTS = 3900;

/** At most: a write's keys are among its words, and may be given twice more. */
function argumentsFor({ work, frame }: Write): number {
  return 3 * (work?.words ?? frame.fields).length + 3;
}

/** The writes that share one script and one receipt. To its connection it is one command. */
export class Group implements PendingCommand {
  frame = NO_FRAME;
  replies = 1;
  written = false;
  readonly fenced = UNFENCED;
  readonly asking: boolean;
  readonly buffers: boolean;
  readonly spec: CommandSpec;
  readonly settings: CallSettings;
  readonly expiresAt: number;
  readonly receiver: object;
  writes: Write[] = [];
  /** Its number in the ledger, once it is written. It stays 0 if it has no script, and only keeps its writes' places. */
  number = 0;
  // As they were when it was written.
  writtenAt = 0;
  shardId: object | undefined = undefined;
  primaries: ReadonlyMap<Node, unknown>;
  private lifeMs = 0;
  isFull = false;
  private commands = 0;
  private bytes = 0;
  private arguments = 0;
  /** The writes that ask, just behind the script, where their keys are. */
  private readonly askers: Write[] = [];

  constructor(
    private readonly channel: Channel,
    readonly ledger: Ledger,
    /** Unset if its writes are not to run: they wait for the ledger to open, or may not run on this node. */
    public script: Script | undefined,
    { request }: Write,
  ) {
    this.primaries = channel.topology.shards;
    this.asking = request.asking;
    this.buffers = request.buffers;
    this.spec = request.spec;
    this.settings = request.settings;
    this.expiresAt = request.expiresAt;
    this.receiver = request.receiver;
  }

  get settled(): boolean {
    for (const { request } of this.writes) if (!request.settled) return false;
    return true;
  }

  /** Whether it may take another write. Once all that it has have settled, its connection may have dropped it. */
  get isOpen(): boolean {
    return !this.isFull && !this.settled;
  }

  get keys(): string {
    return this.ledger.name;
  }

  hasRoomFor(write: Write): boolean {
    return this.arguments + argumentsFor(write) <= MOST_ARGUMENTS;
  }

  add(write: Write): void {
    const { work, request } = write;
    this.writes.push(write);
    this.commands += work === undefined ? 1 : 2 * work.commands;
    this.bytes += request.size;
    this.arguments += argumentsFor(write);
    this.isFull = this.commands >= MOST_COMMANDS || this.bytes >= MOST_BYTES || work?.goesAlone === true;
  }

  beforeWrite(): void {
    if (this.ledger.state === 'abandoned') this.script = undefined;
    const { channel, ledger, script } = this;
    this.isFull = true;
    this.writes = this.writes.filter(({ request }) => !request.settled);
    this.writtenAt = now();
    this.shardId = channel.node.shardId;
    this.lifeMs = ledger.lifeMs;
    this.frame = script ? this.scriptFrame(script) : new Frame('PING', []);
    const questions: Frame[] = [];
    for (const write of this.writes) {
      write.request.written = script !== undefined;
      if (!write.wantsRedirect && !channel.isMoving(write.request.slot)) continue;
      const { keys } = write;
      if (this.asking) questions.push(new Frame('ASKING', []));
      questions.push(new Frame('EVAL', ['return 1', String(keys.length), ...keys]));
      this.askers.push(write);
    }
    chain(this.frame, questions);
    channel.onWritten(this);
  }

  onShed(isGuess: boolean): void {
    this.isFull = true;
    this.channel.forgetEnded();
    for (const { request } of this.writes) request.onShed(isGuess);
  }

  onReply(replies: RawReply): void {
    const { askers, ledger, script } = this;
    const [reply = null, ...answers] = askers.length > 0 ? (replies as RawReply[]) : [replies];
    const redirects = new Map<Write, RawReply | undefined>();
    for (const [i, write] of askers.entries()) redirects.set(write, answers[this.asking ? 2 * i + 1 : i]);
    const refusal = script ? refusalIn(reply) : ledger.refusal;
    const hasRun = Array.isArray(reply) && reply.length === this.writes.length;
    if (script && !hasRun && !refusal && reply !== NOT_RUN && reply !== UNKNOWABLE)
      throw unexpectedReply(LEDGER_SCRIPT);
    this.channel.onAnswered(this, hasRun);
    if (hasRun) {
      ledger.safeUntil = this.writtenAt + this.lifeMs;
      this.deliver(reply, redirects);
    } else if (script && (reply === UNKNOWABLE || (reply instanceof Error && errorCode(reply) === 'ERR'))) {
      // A proxy, too, may say ERR when it has lost the server's reply.
      for (const write of this.writes)
        write.failed(refusal ?? new Error(`ERR ${LEDGER_SCRIPT} failed midway`), true);
    } else this.refuse(refusal, redirects);
    // A busy Set keeps its deleted entries until the next full collection, and they must not keep the requests.
    this.writes = [];
    this.frame = NO_FRAME;
  }

  onLost(): void {
    this.channel.onLost(this);
  }

  deliver(receipt: RawReply[], redirects?: Map<Write, RawReply | undefined>): void {
    const { writes } = this;
    for (let i = 0; i < writes.length; i++) {
      const write = writes[i] as Write;
      const entry = receipt[i] as RawReply;
      try {
        if (entry !== TURNED_AWAY) write.ran(entry);
        else this.sendOn(write, redirects?.get(write));
      } catch (cause) {
        write.request.onLost(this.channel.connection.unreadable(cause as Error));
      }
    }
  }

  /** The write did not run. It follows the server's answer about its keys, or else asks for that with its next attempt. */
  private sendOn(write: Write, answer: RawReply | undefined): void {
    write.hasNotRun();
    write.wantsRedirect = true;
    this.channel.noteMoving(write.request.slot);
    // A write on several keys would otherwise wait alone, and let later ones on its keys by.
    const isApart = answer instanceof Error && errorCode(answer) === 'TRYAGAIN' && write.guard === undefined;
    write.end(
      isApart ? new HalfMigrated(write.request.slot) : answer instanceof Error ? answer : Resend.Here,
    );
  }

  /** The group did not run, for this reason if any is known. */
  private refuse(error: Error | undefined, redirects: Map<Write, RawReply | undefined>): void {
    const { channel, ledger, script } = this;
    const refusal = error && retryableErrorIn(error, channel.node.address);
    const code = error && errorCode(error);
    // One write's keys may be what the server objected to. It is found by asking about each.
    const mayBeOfOne = code === 'NOPERM' && script !== undefined;
    const isOfAnother = mayBeOfOne && [...redirects.values()].some((answer) => answer instanceof Error);
    if (refusal?.kind === 'MOVED') channel.topology.refresh();
    if (code === 'NOSCRIPT') script?.wasFlushed(channel.connection);
    for (const write of this.writes) {
      const answer = redirects.get(write);
      const hasAsked = redirects.has(write);
      if (channel.isBarred(write))
        write.unknowable(
          'its slot was moving between shards as a primary failed, so the lack of a receipt proves nothing',
        );
      else if (answer instanceof Error) this.sendOn(write, answer);
      else if (error === undefined || code === 'NOSCRIPT') write.end(Resend.Here);
      else if (refusal?.kind === 'unavailable') write.end(error);
      else if (refusal === undefined && !(mayBeOfOne && (isOfAnother || !hasAsked)))
        write.failed(error, false);
      // No ledger can be made beside its keys until they have moved.
      else if (refusal && refusal.kind !== 'MOVED' && hasAsked && ledger.slot === write.request.slot)
        write.end(new HalfMigrated(ledger.slot));
      else this.sendOn(write, undefined);
    }
  }

  private scriptFrame(script: Script): Frame {
    const { ledger, channel, writes } = this;
    const fields: Field[] = ['', '', ledger.name];
    if (channel.declaresKeys) for (const write of writes) for (const key of write.keys) fields.push(key);
    fields[1] = String(fields.length - 2);
    this.number = ++ledger.written;
    fields.push(
      String(this.number),
      String(ledger.dropped + 1),
      String(ledger.answered),
      String(ledger.lifeMs),
    );
    ledger.dropped = ledger.answered;
    for (let i = 0; i < writes.length; ) {
      const write = writes[i++] as Write;
      const { work, frame } = write;
      if (work !== undefined) {
        const { keys } = write;
        fields.push('', String(keys.length), String(work.words.length));
        for (const field of [keys, work.words].flat()) fields.push(field);
        continue;
      }
      const width = frame.fields.length;
      const countAt = fields.push(frame.word, String(width), '') - 1;
      for (let one: Write | undefined = write; ; i++) {
        for (let at = 0; at < width; at++) fields.push(one.frame.fields[at] as Field);
        one = writes[i];
        if (
          one === undefined ||
          one.work ||
          one.frame.word !== frame.word ||
          one.frame.fields.length !== width
        )
          break;
      }
      fields[countAt] = String((fields.length - countAt - 1) / width);
    }
    return script.frame(channel.connection, fields);
  }
}
