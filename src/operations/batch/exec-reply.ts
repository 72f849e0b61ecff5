import { SlotwiseError } from '../../base/errors';
import { checkReply, unexpectedReply } from '../../commands/replies';
import { chain, Frame } from '../../protocol/encode';
import { errorCode, type RawReply, serverError } from '../../protocol/reader';
import type { Request } from '../../routing/request';

export function inTransaction(commands: readonly Frame[]): Frame {
  return chain(new Frame('MULTI', []), [...commands, new Frame('EXEC', [])]);
}

/** Of the replies from `MULTI` to `EXEC`: those of the commands, or the error that kept them all from running. */
export function execReply(wrapped: RawReply, request: Request): RawReply {
  const replies = wrapped as RawReply[];
  const [multi] = replies;
  const exec = replies.at(-1) as RawReply;
  if (multi instanceof Error) {
    // With MULTI refused, each command was on its own, and any that gave no error has run.
    if (replies.every((reply) => reply instanceof Error)) return multi;
    const details = { outcome: 'unknown', command: request.spec.name, node: request.node?.label } as const;
    const cause = serverError(multi, details);
    const message = `MULTI was refused, so the commands after it ran one by one: ${cause.message}`;
    return new SlotwiseError(cause.code, message, { ...details, cause });
  }
  if (multi !== 'OK') throw unexpectedReply('MULTI');
  if (!(exec instanceof Error)) return checkResults(exec, request);
  if (errorCode(exec) !== 'EXECABORT') return exec;
  const cause = replies.find((reply) => reply instanceof Error) as Error;
  // Where EXEC itself is refused, its own text holds the reason.
  const reason = cause === exec ? /because of: -?([A-Z]+ .*)/.exec(exec.message)?.[1] : undefined;
  return reason ? new Error(reason) : cause;
}

/** `EXEC` gives a result for each command. Only after `WATCH`, which binds it to a connection, may it give nil. */
function checkResults(exec: RawReply, { frame: multi, replies, route }: Request): RawReply {
  if (exec === null && route.kind === 'lease') return exec;
  if (!Array.isArray(exec) || exec.length !== replies - 2) throw unexpectedReply('EXEC');
  let frame = multi;
  for (const result of exec) {
    frame = frame.next as Frame;
    if (!(result instanceof Error)) checkReply(frame.word, frame, result);
  }
  return exec;
}
