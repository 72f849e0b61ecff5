import { invalidArgument, quoteKeys, type SlotwiseError } from '../../base/errors';
import type { CommandSpec } from '../../commands';
import { type Field, Frame } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { hashedPart, keySlot, SLOT_COUNT, startWithOneTag } from '../../protocol/slot';
import { allowReplica } from '../../routing/replica-reads';
import { type Receiver, Request, type RequestHooks } from '../../routing/request';
import type { CallContext } from '../context';
import { protect } from '../exactly-once/write';
import { execReply, inTransaction } from './exec-reply';
import { expiringSet, type Gather, gatherOf, splitArguments } from './multi-key-arguments';
import { Results } from './results';

/** The most keys with one tag. Redis 6.2 closes the connection on a million arguments. */
const LARGEST_TAG = 100_000;
/** The most keys that go together only because they share a slot. Some services cap a command near 4,000 arguments. */
const LARGEST_CHANCE_GROUP = 1000;

/** Each `SET` in the transaction says OK. */
const EXPIRING_SETS: RequestHooks = {
  afterReply(wrapped, request): RawReply {
    const reply = execReply(wrapped, request);
    return Array.isArray(reply) ? (reply.find((item) => item instanceof Error) ?? 'OK') : reply;
  },
};

/** A multi-key command, sent as one piece for each slot. Keys that share a hash tag are never parted. */
export class MultiKeyCommand implements Receiver {
  private readonly gather: Gather;
  /** The arguments for each key. */
  private readonly stride: 1 | 2;
  private readonly fields: Field[];
  private readonly ttlMs: number | undefined;
  /** Whether all the keys share a hash tag, or count as if they did. */
  private readonly isWhole: boolean;
  private readonly slots: number[];
  private readonly groups: Groups;
  private readonly results: Results;
  private unanswered = 0;
  private sum = 0;

  /** Throws if an argument is wrong. */
  constructor(
    private readonly spec: CommandSpec,
    given: unknown[],
    private readonly context: CallContext,
    private readonly receiver: Receiver,
    private readonly index: number,
  ) {
    const { fields, ttlMs } = splitArguments(spec, given, context.settings.keyPrefix);
    this.gather = gatherOf(spec);
    this.stride = this.gather === 'ok' ? 2 : 1;
    this.ttlMs = ttlMs;
    this.fields = fields;
    this.slots = new Array<number>(fields.length / this.stride);
    const { topology } = context.router;
    this.isWhole = topology.hasOneSlot || startWithOneTag(fields, this.stride);
    if (this.isWhole) this.slots.fill(topology.slotOf(this.key(0)));
    else for (let i = 0; i < this.slots.length; i++) this.slots[i] = keySlot(this.key(i));
    this.groups = new Groups(this.slots.length);
    this.results = new Results(this.slots.length, context.settings.keyPrefix);
  }

  /**
   * The requests to submit. With none, call `finish`. Keys that share a slot by chance go together too,
   * unless `byTag`: a piece that may be divided later cannot hold its place in a pipeline's order.
   */
  pieces(byTag: boolean): Request[] {
    const isProtected = this.context.settings.exactlyOnce && !this.spec.retryable;
    const keepsTagsApart = byTag || isProtected || this.ttlMs !== undefined;
    const pieces: Request[] = [];
    for (const first of this.groups.bySlot(this.slots)) {
      const isAlone = this.groups.next[first] === END;
      if (!isAlone && (keepsTagsApart || this.groups.size(first) > LARGEST_CHANCE_GROUP)) {
        for (const part of this.byTag(first)) pieces.push(this.piece(part));
      } else pieces.push(this.piece(first));
    }
    if (isProtected) for (const piece of pieces) protect(piece, this.context);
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
    const error = this.results.error(this.spec.name);
    if (error) this.receiver.reject(error, this.index);
    else if (this.gather === 'values') this.receiver.resolve(this.results.values, this.index);
    else this.receiver.resolve(this.gather === 'sum' ? this.sum : 'OK', this.index);
  }

  private key(index: number): Field {
    return this.fields[index * this.stride] as Field;
  }

  private byTag(first: number): number[] {
    return this.isWhole ? [first] : this.groups.subdivide(first, (index) => hashedPart(this.key(index)));
  }

  private frameFor(index: number): Frame {
    const key = this.key(index);
    if (this.stride === 1) return new Frame(this.spec.word, [key]);
    if (this.ttlMs !== undefined) return expiringSet(this.fields, index * 2, this.ttlMs);
    return new Frame('MSET', [key, this.fields[index * 2 + 1] as Field]);
  }

  private request(first: number, keys: Field | Field[], frame: Frame): Request {
    const { settings } = this.context;
    const request = new Request(this.spec, this.slots[first] as number, keys, frame, settings, this, first);
    if (settings.readFrom !== 'primary') allowReplica(request);
    return request;
  }

  private piece(first: number): Request {
    if (this.groups.next[first] === END) return this.request(first, this.key(first), this.frameFor(first));
    const { spec, fields } = this;
    const size = this.groups.size(first);
    if (size > LARGEST_TAG) throw tooManyKeys(this.context, spec.name, this.key(first), size);
    if (this.stride === 1 && size === fields.length)
      return this.request(first, fields, new Frame(spec.word, fields));
    const members = this.groups.members(first);
    const keys = members.map((index) => this.key(index));
    if (this.ttlMs !== undefined) {
      const request = this.request(first, keys, inTransaction(members.map((index) => this.frameFor(index))));
      request.hooks = EXPIRING_SETS;
      return request;
    }
    if (this.stride === 1) return this.request(first, keys, new Frame(spec.word, keys));
    const pairs: Field[] = [];
    for (const index of members) pairs.push(fields[index * 2] as Field, fields[index * 2 + 1] as Field);
    return this.request(first, keys, new Frame(spec.word, pairs));
  }
}

function tooManyKeys({ router }: CallContext, command: string, key: Field, count: number): SlotwiseError {
  const bond = router.topology.hasOneSlot ? 'the option standalone' : `the hash tag of ${quoteKeys([key])}`;
  return invalidArgument(
    `${command} has ${count} keys with ${bond}. Such keys go in one atomic command, ` +
      `which takes at most ${LARGEST_TAG}. To send them apart, use pipeline().`,
    command,
  );
}

/** Ends a chain. */
export const END = -1;

/**
 * Keys put into groups without an array for each: `next` chains each key's index to that of the following
 * key of its group, and a group is known by its first index.
 */
export class Groups {
  readonly next: number[];

  constructor(count: number) {
    this.next = new Array<number>(count).fill(END);
  }

  size(first: number): number {
    let size = 0;
    for (let index = first; index !== END; index = this.next[index] as number) size++;
    return size;
  }

  members(first: number): number[] {
    const members = new Array<number>(this.size(first));
    for (let index = first, i = 0; index !== END; index = this.next[index] as number) members[i++] = index;
    return members;
  }

  /** Groups all the keys, and gives each group's first index. */
  bySlot(slots: readonly number[]): number[] {
    const firsts: number[] = [];
    for (let index = 0; index < slots.length; index++) {
      const slot = slots[index] as number;
      const last = lastInSlot[slot] as number;
      // The table is never cleared, so an entry counts only if it is true of these keys.
      if (last < index && slots[last] === slot) this.next[last] = index;
      else firsts.push(index);
      lastInSlot[slot] = index;
    }
    return firsts;
  }

  /** Breaks one group into those whose members have the same label. */
  subdivide(first: number, labelOf: (index: number) => string): number[] {
    const firsts: number[] = [];
    const lasts = new Map<string, number>();
    for (const index of this.members(first)) {
      const label = labelOf(index);
      const last = lasts.get(label);
      if (last === undefined) firsts.push(index);
      else this.next[last] = index;
      this.next[index] = END;
      lasts.set(label, index);
    }
    return firsts;
  }
}

const lastInSlot = new Uint32Array(SLOT_COUNT);
