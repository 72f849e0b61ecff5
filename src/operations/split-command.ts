import { checkOptions, wholeNumber } from '../base/checks';
import { invalidArgument, quoteKeys, type SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import { type CommandFacts, expand } from '../commands';
import { type Argument, encode, isArgument, notAnArgument } from '../protocol/encode';
import type { RawReply } from '../protocol/replies';
import { hashedPart, keySlot } from '../protocol/slot';
import { type Envelope, type Receiver, Request } from '../routing/request';
import { execReply, inTransaction } from './exec-reply';
import { END, Groups } from './grouping';
import { Results } from './results';

/** How the replies of a split command's pieces make its own. */
type Gather = 'values' | 'ok' | 'sum';

const GATHER = new Map<string, Gather>([
  ['MGET', 'values'],
  ['MSET', 'ok'],
  ['DEL', 'sum'],
  ['UNLINK', 'sum'],
  ['EXISTS', 'sum'],
  ['TOUCH', 'sum'],
]);

/** The most keys with one tag. Redis 6.2 closes the connection on a million arguments. */
const LARGEST_TAG = 100_000;
/** The most keys that go together only because they share a slot. Some services cap a command near 4,000 arguments. */
const LARGEST_CHANCE_GROUP = 1000;

/** Whether the command means the same when it is split by key. */
export function isSplittable(facts: CommandFacts): boolean {
  return GATHER.has(facts.name);
}

/** Each `SET` in the transaction says OK. */
const EXPIRING_SETS: Envelope = {
  open(sealed, request): RawReply {
    const reply = execReply(sealed, request);
    return Array.isArray(reply) ? (reply.find((item) => item instanceof Error) ?? 'OK') : reply;
  },
};

/** A multi-key command, sent as one piece for each slot. Keys that share a hash tag are never parted. */
export class SplitCommand implements Receiver {
  private readonly gather: Gather;
  /** The arguments for each key. */
  private readonly stride: 1 | 2;
  private readonly args: Argument[];
  private readonly ttlMs: number | undefined = undefined;
  private readonly slots: number[] = [];
  private readonly groups: Groups;
  private readonly results: Results;
  private unanswered = 0;
  private sum = 0;

  /** Throws if an argument is wrong. */
  constructor(
    private readonly facts: CommandFacts,
    given: unknown[],
    private readonly settings: CallSettings,
    private readonly receiver: Receiver,
    private readonly index: number,
  ) {
    this.gather = GATHER.get(facts.name) as Gather;
    this.stride = this.gather === 'ok' ? 2 : 1;
    const [entries, options] = given;
    const hasOptions =
      this.stride === 2 &&
      given.length === 2 &&
      entries !== null &&
      typeof entries === 'object' &&
      !isArgument(entries);
    if (hasOptions) this.ttlMs = checkOptions<{ ttlMs: number }>(options, { ttlMs: wholeNumber }).ttlMs;
    const args = expand(facts, hasOptions ? [entries] : given);
    if (args.length % this.stride !== 0 && args.every(isArgument)) {
      throw invalidArgument(`MSET takes a value for each key, but argument ${args.length} has none.`, 'MSET');
    }
    for (let i = 0; i < args.length; i++) {
      const arg = args[i];
      if (typeof arg !== 'string' && !isArgument(arg)) throw notAnArgument(facts.name, i, arg);
      if (i % this.stride === 0) this.slots.push(keySlot(arg));
    }
    this.args = args as Argument[];
    this.groups = new Groups(this.slots.length);
    this.results = new Results(this.slots.length);
  }

  /**
   * The requests to submit. With none, call `finish`. Keys that share a slot by chance go together too,
   * unless `byTag`: a piece that may be divided later cannot hold its place in a pipeline's order.
   */
  pieces(byTag: boolean): Request[] {
    const pieces: Request[] = [];
    for (const first of this.groups.bySlot(this.slots)) {
      if (this.groups.next[first] === END) pieces.push(this.single(first));
      else if (
        byTag ||
        this.ttlMs !== undefined ||
        this.groups.members(first).length > LARGEST_CHANCE_GROUP
      ) {
        for (const part of this.byTag(first)) pieces.push(this.piece(part));
      } else pieces.push(this.piece(first));
    }
    this.unanswered = pieces.length;
    return pieces;
  }

  divide(first: number): Request[] | undefined {
    const parts = this.byTag(first);
    if (parts.length === 1) return undefined;
    this.unanswered += parts.length - 1;
    return parts.map((part) => this.piece(part));
  }

  resolve(reply: unknown, first: number): void {
    const { values } = this.results;
    const { next } = this.groups;
    if (this.gather === 'sum') this.sum += reply as number;
    for (let index = first, place = 0; index !== END; index = next[index] as number, place++) {
      if (this.gather === 'values') values[index] = (reply as unknown[] | null)?.[place];
      // A group has one count, which stands at its first key.
      else values[index] = this.gather === 'sum' && place > 0 ? 0 : reply;
    }
    if (--this.unanswered === 0) this.finish();
  }

  reject(error: SlotwiseError, first: number): void {
    for (const index of this.groups.members(first)) this.results.fail(index, this.key(index), error);
    if (--this.unanswered === 0) this.finish();
  }

  finish(): void {
    const error = this.results.error(this.facts.name);
    if (error) this.receiver.reject(error, this.index);
    else if (this.gather === 'values') this.receiver.resolve(this.results.values, this.index);
    else this.receiver.resolve(this.gather === 'sum' ? this.sum : 'OK', this.index);
  }

  private key(index: number): Argument {
    return this.args[index * this.stride] as Argument;
  }

  private byTag(first: number): number[] {
    return this.groups.subdivide(first, (index) => hashedPart(this.key(index)));
  }

  private single(index: number): Request {
    const key = this.key(index);
    const { facts, args, ttlMs } = this;
    const payload =
      ttlMs === undefined
        ? encode(facts.word, this.stride === 1 ? [key] : [key, args[index * 2 + 1]])
        : encode('SET', [key, args[index * 2 + 1], 'PX', ttlMs]);
    return new Request(facts, this.slots[index] as number, key, payload, this.settings, this, index);
  }

  private piece(first: number): Request {
    if (this.groups.next[first] === END) return this.single(first);
    const members = this.groups.members(first);
    if (members.length > LARGEST_TAG)
      throw tooManyWithOneTag(this.facts.name, this.key(first), members.length);
    const { facts, stride, ttlMs } = this;
    const args: Argument[] = [];
    for (const index of members) {
      for (let at = index * stride; at < (index + 1) * stride; at++) {
        const arg = this.args[at] as Argument;
        // Dividing the piece encodes it again, by when the caller may have reused its buffer.
        if (typeof arg === 'object') this.args[at] = Buffer.from(arg);
        args.push(arg);
      }
    }
    const payload =
      ttlMs === undefined
        ? encode(facts.word, args)
        : inTransaction(members.map((index) => this.single(index).payload));
    const keys = stride === 1 ? args : members.map((index) => this.key(index));
    const request = new Request(
      facts,
      this.slots[first] as number,
      keys,
      payload,
      this.settings,
      this,
      first,
    );
    if (ttlMs !== undefined) {
      request.replies = members.length + 2;
      request.envelope = EXPIRING_SETS;
    }
    return request;
  }
}

function tooManyWithOneTag(command: string, key: Argument, count: number): SlotwiseError {
  return invalidArgument(
    `${command} has ${count} keys with the hash tag of ${quoteKeys([key])}. Such keys go in one atomic command, ` +
      `which takes at most ${LARGEST_TAG}. To send them apart, use pipeline().`,
    command,
  );
}
