import { SlotwiseError } from '../base/errors';
import type { CommandFacts } from '../commands';
import type { Field, Frame } from '../protocol/encode';
import { type RawReply, serverError } from '../protocol/replies';
import type { Claim } from '../routing/key-locks';
import type { Request } from '../routing/request';
import type { Guarded } from './slot-guard';

/** One call of a script or a function: on its own, as an envelope, or else as part of a transaction. */
export interface ScriptCall extends Guarded {
  /** It may be refused where a later command on one of its keys would run, so those wait for it. */
  readonly claim: Claim;
  /** Its commands between `MULTI` and `EXEC`. If there are several, the script is the first, and a fence the second. */
  queued(guard: Field | undefined): Frame[];
  /** Its reply, out of those that `EXEC` gave for its commands. */
  result(replies: RawReply[], request: Request): RawReply;
}

/** An error that a script may have made itself. Whatever it reads like, it is final, and proves nothing. */
export function scriptError(error: Error, { atomic, name }: CommandFacts, { node }: Request): SlotwiseError {
  if (error instanceof SlotwiseError) return error;
  return serverError(error, {
    outcome: atomic ? 'not-applied' : 'unknown',
    command: name,
    node: node?.label,
  });
}
