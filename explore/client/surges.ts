// What a client does out of the ordinary, when the schedule says so.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../history';
import { BLOB_BYTES, logsOf, SLOW_SCRIPT } from '../keys';
import { type Fault, THIN_LINK } from '../plan';
import type { Caller } from './caller';
import { spin } from './host';
import type { Surge } from './terms';
import { expectReply, type Turn } from './turn';
import { pop, read, replicate, WORKS, watch } from './works';

const STEPS_AT_ONCE = 10;
const CROWD = 24;
const THINK_MS = 200;
const OVERLOAD = 5;
const BURST_GAP_MS = 25;
/** Together they pass the servers' limit on a client's output. */
const HUGE_REPLY_BLOBS = 800;
const UPLOAD_BYTES = 1_000_000;
/** A redirect has it sent again. */
const UPLOAD_MS = (2 * 1000 * UPLOAD_BYTES) / THIN_LINK.uploadBytesPerSecond;
const PATIENT = { timeoutMs: 30_000, failFast: false, source: undefined };

async function repeatFor(ms: number, work: () => Promise<unknown>): Promise<void> {
  for (const end = now() + ms; now() < end; ) await work();
}

function steps(caller: Caller): void {
  for (let i = 0; i < STEPS_AT_ONCE; i++) caller.step();
}

/** A pop that no item will ever end. */
const block = (turn: Turn): Promise<void> => pop(turn, turn.keys.scratch, 0);

export const SURGES: Record<Surge, (caller: Caller, fault: Fault) => Promise<unknown>> = {
  /** The event loop is blocked just after an abort, and calls follow before it has read anything. */
  async spin(caller, { tag, forMs }) {
    const abortAfterMs = 100 + 3 * caller.assignment.roundTripMs;
    const turn = caller.turn('pop', tag, { abortAfterMs });
    const readLogs = (): void => {
      const reader = caller.turn('read', tag);
      for (const log of logsOf(reader.keys)) void read(reader, log);
    };
    readLogs();
    void block(turn);
    await once(turn.signal as AbortSignal, 'abort');
    spin(forMs);
    readLogs();
    steps(caller);
  },

  /** Some of the calls would wait for ever. */
  async reopen(caller, { tag }) {
    steps(caller);
    void block(caller.turn('pop', tag));
    void replicate(caller.turn('wait', tag), 2, 0);
    await caller.reopen();
  },

  /** Far more callers than the pool has connections. */
  async crowd(caller, { tag, forMs }) {
    const work = () => Promise.all([watch(caller.turn('watch', tag, PATIENT), THINK_MS), sleep(THINK_MS)]);
    for (let i = 0; i < CROWD; i++) void repeatFor(forMs, work);
    await sleep(forMs);
  },

  async aborts(caller, { tag, forMs }) {
    void repeatFor(forMs, () =>
      Promise.all([block(caller.turn('pop', tag, { abortAfterMs: 10 })), sleep(20)]),
    );
    await sleep(forMs);
  },

  /** Asks for several times what the link can carry. */
  burst(caller, { tag, forMs }) {
    const size = (OVERLOAD * THIN_LINK.downloadBytesPerSecond * BURST_GAP_MS) / 1000 / BLOB_BYTES;
    const timeoutMs = 500 + 2 * caller.assignment.roundTripMs;
    return repeatFor(forMs, () => {
      const { redis, keys, call } = caller.turn('burst', tag, { ...PATIENT, timeoutMs });
      for (let i = 0; i < size; i++)
        void call({ key: keys.blob }, async () =>
          expectReply((await redis.get(keys.blob))?.length, BLOB_BYTES),
        );
      return sleep(BURST_GAP_MS);
    });
  },

  async upload(caller, { tag }) {
    const { redis, keys, call } = caller.turn('upload', tag, PATIENT);
    // Only the arguments are large, so that no later migration or sync has to carry them.
    await call({ key: keys.hash, blockMs: UPLOAD_MS }, () => redis.hdel(keys.hash, 'x'.repeat(UPLOAD_BYTES)));
  },

  async 'huge reply'(caller, { tag }) {
    const { redis, keys, call } = caller.turn('huge reply', tag, PATIENT);
    void call({ key: keys.blob, needs: ['lease'], fails: true }, async () => {
      await redis.mget(new Array<string>(HUGE_REPLY_BLOBS).fill(keys.blob));
    });
  },

  async 'slow read'(caller, { tag, forMs }) {
    const turn = caller.turn('slow read', tag, { ...PATIENT, source: 'replica' });
    const { redis, keys, call, isRedis6 } = turn;
    // This has the client connect to the replica.
    await WORKS.constant(turn);
    await sleep(THINK_MS + 3 * caller.assignment.roundTripMs);
    const view = redis.with({ exactlyOnce: false });
    void call({ key: keys.constant, effect: 'echo', needs: ['whole slot'], blockMs: forMs }, async (token) =>
      expectReply(
        await view.call(isRedis6 ? 'EVAL' : 'EVAL_RO', SLOW_SCRIPT, 1, keys.constant, forMs, token),
        token,
      ),
    );
    await sleep(forMs);
  },
};
