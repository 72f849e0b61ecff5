import type { CacheLimits } from '../base/options';
import type { RawReply } from '../protocol/reader';
import type { Topology } from '../topology/topology';
import { Lru } from './lru';
import type { Read } from './read';
import type { Tracking } from './tracker';

/** Under what conditions a reply was read. It holds while they do. */
export interface Validity {
  readonly tracking: Tracking;
  readonly slot: number;
  /** How many times the slot had changed hands. */
  readonly moves: number;
  readonly expiresAt: number;
}

/** The replies to the reads of one key. Most keys are read in one way only, which needs no map. */
interface Entry extends Validity {
  readonly read: string;
  readonly reply: RawReply;
  readonly others: Map<string, RawReply> | undefined;
  readonly size: number;
  /** The fill since which the key is not known to have changed. */
  readonly since: number;
}

/** Roughly what the runtime spends on an entry, and on each string, Buffer or array, besides their contents. */
const ENTRY_BYTES = 200;
const ITEM_BYTES = 32;
const BUFFER_BYTES = 200;

/** Replies by key, bounded in bytes. */
export class Store {
  private readonly entries: Lru<Entry>;
  /** How many replies have been stored, which numbers them. */
  private fills = 0;

  constructor(
    private readonly topology: Topology,
    { maxBytes }: Required<CacheLimits>,
  ) {
    this.entries = new Lru(maxBytes as number);
  }

  get bytes(): number {
    return this.entries.totalSize;
  }

  /** The stored reply, which the caller must not hand on uncopied, or `undefined`. */
  get(key: string, read: string, time: number): RawReply | undefined {
    const entry = this.entries.get(key);
    if (entry === undefined || !this.holds(entry, time)) return undefined;
    return replyIn(entry, read);
  }

  /** As `get`. A reply of several keys is good only while none of them has changed. */
  find({ keys, name }: Read, time: number): RawReply | undefined {
    const stored = this.get(keys[0] as string, name, time);
    if (stored === undefined || keys.length === 1) return stored;
    const [fill, values] = stored as [number, RawReply];
    const isUnchanged = (key: string): boolean => {
      const entry = this.entries.get(key);
      return entry !== undefined && entry.since <= fill && this.holds(entry, time);
    };
    return keys.every(isUnchanged) ? values : undefined;
  }

  /** `getName` is the name under which each value of an `MGET` also serves `GET`. */
  fill({ keys, name }: Read, getName: string, reply: RawReply, validity: Validity, time: number): void {
    if (!this.holds(validity, time)) return;
    const fill = ++this.fills;
    if (keys.length > 1) {
      // A nil may stand for a key of another type, which GET refuses. It still needs an entry to be invalidated.
      (reply as RawReply[]).forEach((value, i) => {
        this.set(keys[i] as string, value === null ? '' : getName, value, validity, time);
      });
    }
    this.set(keys[0] as string, name, keys.length > 1 ? [fill, reply] : reply, validity, time);
  }

  delete(key: string): void {
    this.entries.delete(key);
  }

  clear(): void {
    this.entries.clear();
  }

  private set(key: string, read: string, reply: RawReply, validity: Validity, time: number): void {
    const old = this.entries.peek(key);
    const kept = old?.tracking === validity.tracking && this.holds(old, time) ? old : undefined;
    const { tracking, slot, moves } = validity;
    const replaced = kept && replyIn(kept, read);
    const others =
      kept && kept.read !== read ? (kept.others ?? new Map()).set(kept.read, kept.reply) : kept?.others;
    others?.delete(read);
    const addedBytes = replaced === undefined ? ITEM_BYTES + read.length : -sizeOf(replaced);
    this.entries.set(key, {
      tracking,
      slot,
      moves,
      expiresAt: Math.min(validity.expiresAt, kept?.expiresAt ?? Infinity),
      read,
      reply,
      others,
      size: (kept?.size ?? ENTRY_BYTES + key.length) + addedBytes + sizeOf(reply),
      since: kept?.since ?? this.fills,
    });
  }

  private holds({ tracking, slot, moves, expiresAt }: Validity, time: number): boolean {
    return time < expiresAt && time < tracking.trustedUntil && this.topology.moves[slot] === moves;
  }
}

function replyIn(entry: Entry, read: string): RawReply | undefined {
  return entry.read === read ? entry.reply : entry.others?.get(read);
}

function sizeOf(reply: RawReply): number {
  if (typeof reply === 'string') return ITEM_BYTES + Buffer.byteLength(reply);
  if (Array.isArray(reply)) return reply.reduce<number>((sum, item) => sum + sizeOf(item), ITEM_BYTES);
  return Buffer.isBuffer(reply) ? BUFFER_BYTES + reply.length : ITEM_BYTES;
}

/** A copy that shares nothing mutable. */
export function copyOf(reply: RawReply): RawReply {
  if (typeof reply !== 'object' || reply === null) return reply;
  return Array.isArray(reply) ? reply.map(copyOf) : Buffer.from(reply as Buffer);
}
