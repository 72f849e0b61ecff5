import { isUtf8 } from 'node:buffer';
import type { Field } from '../protocol/encode';
import { keySlot } from '../protocol/slot';
import type { Subscriber } from './subscriber';
import type { Subscription } from './subscription';

export type Kind = 'SUBSCRIBE' | 'PSUBSCRIBE' | 'SSUBSCRIBE';

/** Each node sends notifications on these channels for its own keys only. */
const LOCAL_PREFIXES = [
  '__keyspace@',
  '__keyevent@',
  '__subkeyspace@',
  '__subkeyevent@',
  '__subkeyspaceitem@',
  '__subkeyspaceevent@',
];

/** A string that is equal for a channel's name as text and as bytes. Decoded text never holds a lone surrogate. */
export function channelId(name: Field): string {
  if (typeof name === 'string') return name;
  return isUtf8(name) ? name.toString() : `\ud800${name.toString('latin1')}`;
}

export function isLocalChannel(id: string): boolean {
  return LOCAL_PREFIXES.some((prefix) => id.startsWith(prefix));
}

/** A channel or a pattern: who wants it, and where the servers have confirmed it. */
export class Topic {
  readonly id: string;
  readonly subscriptions = new Set<Subscription>();
  /** The connections that have been asked for it, and whether each has confirmed. */
  readonly holders = new Map<Subscriber, { confirmed: boolean }>();
  /** Whether it is, or may match, a channel for notifications, and so must be held on every primary. */
  readonly isEverywhere: boolean;
  /** Whether it is, or may match, a channel that every node hears. Only its home's copy is then delivered. */
  readonly isBroadcast: boolean;
  readonly slot: number | undefined;
  home: Subscriber | undefined = undefined;
  /** Whether it is confirmed wherever it should be. */
  live = false;
  /** After a refusal, it is not asked for again before this time. */
  retryAt = 0;

  constructor(
    readonly kind: Kind,
    readonly name: Buffer,
  ) {
    this.id = channelId(name);
    const literal = kind === 'PSUBSCRIBE' ? (this.id.split(/[*?[\\]/, 1)[0] as string) : this.id;
    const mayBeLocal = literal !== this.id && LOCAL_PREFIXES.some((prefix) => prefix.startsWith(literal));
    this.isEverywhere = kind !== 'SSUBSCRIBE' && (mayBeLocal || isLocalChannel(literal));
    this.isBroadcast = kind !== 'SSUBSCRIBE' && !isLocalChannel(literal);
    this.slot = kind === 'SSUBSCRIBE' ? keySlot(name) : undefined;
  }
}
