import type { SlotwiseError } from '../base/errors';
import { Frame } from '../protocol/encode';
import type { ReplySink } from '../protocol/replies';

/** Bytes to send, and whom to tell of the reply. If `onReply` throws, the reply counts as unreadable. */
export interface Exchange extends ReplySink {
  readonly frame: Frame;
  /** How many replies its frames earn. More than one arrive as an array. */
  readonly replies: number;
  readonly buffers: boolean;
  /** Whether `ASKING` goes just before it. */
  readonly asking: boolean;
  /** Whether the server may keep it waiting while it serves other connections. */
  readonly mayLinger: boolean;
  /** Set if it runs Lua: the places, among its frames, of those that a fence follows. */
  readonly fenced?: ReadonlySet<number> | undefined;
  /** One that has settled before its turn is never written. */
  readonly settled: boolean;
  /** Set by the connection once the server may have seen it. */
  written: boolean;
  /** No reply will come on this connection. */
  onLost(error: SlotwiseError): void;
}

export const ASKING: Exchange = {
  frame: new Frame('ASKING', []),
  replies: 1,
  buffers: false,
  asking: false,
  mayLinger: false,
  settled: false,
  written: true,
  onReply: () => {},
  onLost: () => {},
};
