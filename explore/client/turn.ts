import { inspect, isDeepStrictEqual } from 'node:util';
import type { View } from '../../src';
import type { Intent, Terms } from '../history';
import type { Keys } from '../keys';
import type { Random } from '../random';
import { WrongReply } from './recorder';

/** What one piece of work has to hand: a view with options drawn for it, and one tag's keys. */
export interface Turn {
  readonly redis: View;
  readonly keys: Keys;
  readonly random: Random;
  readonly terms: Terms;
  readonly signal: AbortSignal | undefined;
  readonly isRedis6: boolean;
  /** The keys of any of the client's tags. */
  anyKeys(): Keys;
  /** Makes a call and records it. What `make` resolves to is kept as the reply. */
  call(intent: Omit<Intent, 'work'>, make: (token: string) => Promise<unknown>): Promise<void>;
}

export type Work = (turn: Turn) => Promise<unknown>;

export function expectReply(reply: unknown, expected: unknown): undefined {
  if (!isDeepStrictEqual(reply, expected)) throw wrongReply(reply, inspect(expected));
}

export function wrongReply(reply: unknown, expected: string): WrongReply {
  return new WrongReply(`got ${inspect(reply, { maxStringLength: 60 })} in place of ${expected}`);
}
