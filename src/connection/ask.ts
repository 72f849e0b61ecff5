import { type Argument, Frame, toFields } from '../protocol/encode';
import { type Reply, serverError } from '../protocol/replies';
import type { Connection } from './connection';

/** Sends one command on this very connection, with no deadline, redirect or retry. */
export function ask(connection: Connection, command: readonly Argument[], buffers = false): Promise<Reply> {
  const word = String(command[0]);
  return new Promise((resolve, reject) => {
    connection.send({
      frame: new Frame(word, toFields(word, command.slice(1))),
      replies: 1,
      buffers,
      asking: false,
      mayLinger: false,
      settled: false,
      written: false,
      onReply: (reply) => {
        if (!(reply instanceof Error)) resolve(reply as Reply);
        else reject(serverError(reply, { outcome: 'unknown', command: word, node: connection.label }));
      },
      onLost: reject,
    });
  });
}
