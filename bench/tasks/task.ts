import type { Bytes, FullClient } from '../clients/client';

/** What the callers of a workload do. Inputs are built beforehand, so none of that work is timed. */
export interface Task<Input = unknown, Reply = unknown> {
  /** The callers take these in turn, over and over. */
  readonly inputs: Input[];
  /** How many keys the servers must have read or written for each operation. A scan has no such count. */
  readonly keysPerOperation?: number;
  /** Set where a ledger's writes or trimmed entries would be counted too: the servers' calls of these commands stand in for keys. */
  readonly countedCommands?: readonly string[];
  /** Set where an operation uses up its input. Each round is then seeded anew, and ends with the last input. */
  readonly spendsInputs?: boolean;
  /** Stores what the task expects to find. */
  seed?(client: FullClient): Promise<unknown>;
  run(client: FullClient, input: Input): Promise<Reply>;
  isRight(reply: Reply, input: Input): boolean;
}

/** Whether a reply has the expected bytes, in the expected type. */
export const same = (reply: unknown, expected: Bytes): boolean =>
  typeof expected === 'string' ? reply === expected : Buffer.isBuffer(reply) && expected.equals(reply);

export function sameReplies(replies: unknown[], expected: string[]): boolean {
  if (replies.length !== expected.length) return false;
  for (let i = 0; i < expected.length; i++) if (replies[i] !== expected[i]) return false;
  return true;
}
