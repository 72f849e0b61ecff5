import { unexpectedReply } from '../../commands/replies';
import type { PendingCommand } from '../../connection/matcher';
import type { Node } from '../../nodes/node';
import { chain, Frame } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { SLOT_COUNT } from '../../protocol/slot';
import type { Topology } from '../../topology/topology';
import { UNFENCED } from '../scripts/script';
import { type Ledger, nameIn } from './ledger';
import { LEDGER_SCRIPT, OPEN, refusalIn, SURVEY } from './lua';

/** Several, since a slot that is being migrated is served as if it were another node's. */
const SAMPLES = 8;

/** Slots whose owner passes the test, at random so that one which is on its way out is not picked again and again. */
export function randomSlots({ owners }: Topology, count: number, test: (owner: Node) => boolean): number[] {
  const start = Math.floor(Math.random() * SLOT_COUNT);
  const slots: number[] = [];
  for (let i = 0; i < SLOT_COUNT && slots.length < count; i++) {
    // An odd stride visits every slot, and does not favour the first of a range.
    const slot = (start + i * 6151) % SLOT_COUNT;
    const owner = owners[slot];
    if (owner !== undefined && test(owner)) slots.push(slot);
  }
  return slots;
}

/** Commands whose replies show whether one script may write to many slots on a node. */
export interface Proof {
  readonly frames: Frame[];
  holds(replies: RawReply[]): boolean;
}

/**
 * A cluster must be seen to check each key inside a script, or it might put one on the wrong shard with no error.
 * A standalone server is told all the keys, and need only take them.
 */
export function proofFor(topology: Topology, node: Node, { name, slot }: Ledger): Proof {
  if (topology.standalone)
    return {
      frames: [new Frame('EVAL', ['return 1', '2', name, nameIn(slot ^ 1)])],
      holds: ([one]) => one === 1,
    };
  const sample = (test: (owner: Node) => boolean): string[] =>
    randomSlots(topology, SAMPLES, test)
      .filter((one) => one !== slot)
      .map((one) => nameIn(one));
  const own = sample((owner) => owner === node);
  const others = sample((owner) => owner !== node);
  return {
    // ASKING holds for the next command, which must not be a caller's.
    frames: [
      new Frame('EVAL', [SURVEY, '1', name, ...own, ...others]),
      new Frame('ASKING', []),
      new Frame('PING', []),
    ],
    holds: ([served, asking]) =>
      asking === 'OK' &&
      Array.isArray(served) &&
      served.slice(0, own.length).includes(1) &&
      (others.length === 0 || served.slice(own.length).includes(0)),
  };
}

/** The command that creates a ledger. `onAnswer` is given the server's refusal, or else whether the proof holds. */
export function opening(
  { name, lifeMs }: Ledger,
  asking: boolean,
  proof: Proof | undefined,
  onAnswer: (answer: Error | boolean) => void,
): PendingCommand {
  return {
    frame: chain(new Frame('EVAL', [OPEN, '1', name, String(lifeMs)]), proof?.frames ?? []),
    replies: 1,
    buffers: false,
    asking,
    fenced: UNFENCED,
    settled: false,
    written: false,
    onReply(replies) {
      const [reply = null, ...rest] = proof ? (replies as RawReply[]) : [replies];
      const refusal = refusalIn(reply);
      if (refusal === undefined && reply !== 1) throw unexpectedReply(LEDGER_SCRIPT);
      onAnswer(refusal ?? proof?.holds(rest) ?? true);
    },
    onLost(error) {
      if (error.code === 'PROTOCOL') onAnswer(error);
    },
  };
}
