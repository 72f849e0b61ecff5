// Every kind of call that a client makes in the ordinary way.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Intent } from '../history';
import { CHANNEL, FIRST_TOKEN, HASH, logsOf, MATCHED_CHANNEL } from '../keys';
import { expectReply, type Turn, type Work, wrongReply } from './turn';

const APPEND = "return redis.call('APPEND', KEYS[1], ARGV[1])";
const ROTATE = "redis.call('RPUSH', KEYS[1], redis.call('LPOP', KEYS[1]) or 'item') return ARGV[1]";
const READ_UNDECLARED = "return redis.call('GET', ARGV[1])";
const FAILURES = ['return redis.error_reply(ARGV[2])', 'error(ARGV[2], 0)', 'error({ err = ARGV[2] })'];
/** Texts that a client could take for the server's own words, or for further replies. */
const AWKWARD = [
  'BUSY try another seat',
  'TRYAGAIN later',
  'LOADING the van',
  'CLUSTERDOWN for lunch',
  'NOSCRIPT to hand',
  'x\r\n+y',
  'x\r\n-BUSY now',
  'x\r\n:7\r\n$-1',
];
const BLOCK_MS = 400;

const times = (count: number, work: () => Promise<unknown>): Promise<unknown> =>
  Promise.all(Array.from({ length: count }, work));

function lastToken(log: unknown): string | null {
  if (log === null) return null;
  if (typeof log !== 'string' || !log.startsWith(FIRST_TOKEN)) throw wrongReply(log, 'a log');
  return log.slice(log.lastIndexOf('#'));
}

const anyLog = ({ random, keys }: Turn): string => random.pick([keys.log, ...logsOf(keys)]);
const scriptLog = ({ random, keys }: Turn): string => random.pick([keys.scriptLog, keys.untaggedLog]);

const append = (turn: Turn, key = anyLog(turn)): Promise<void> =>
  turn.call({ key, effect: 'append' }, (token) => turn.redis.append(key, token));
export const read = (turn: Turn, key = anyLog(turn)): Promise<void> =>
  turn.call({ key, effect: 'read' }, async () => lastToken(await turn.redis.get(key)));

/** Runs a script in any of the ways that the view allows. */
function evaluate({ redis, random, terms }: Turn, lua: string, key: string, ...args: string[]) {
  const isRaw = !terms.exactlyOnce && random.oneIn(2);
  return isRaw ? redis.eval(lua, 1, key, ...args) : redis.defineScript(lua)([key], args);
}

/** Appends and reads on any tags, perhaps with whole-cluster commands between them. Each is recorded as a call. */
function pipeline(turn: Turn, hasStages: boolean): Promise<unknown> {
  const { random, redis } = turn;
  const batch = redis.pipeline();
  const keys = Array.from({ length: 2 + random.below(4) }, () => turn.anyKeys().log);
  const needs: Intent['needs'] = hasStages ? ['every primary'] : [];
  const { promise: results, resolve } = withResolvers<PromiseSettledResult<unknown>[]>();
  let size = 0;
  const calls = keys.map((key) => {
    const effect = random.pick(['append', 'append', 'read']);
    return turn.call({ key, keys, effect, needs }, async (token) => {
      if (hasStages) batch.dbsize();
      if (effect === 'append') batch.append(key, token);
      else batch.get(key);
      size += hasStages ? 2 : 1;
      const index = size - 1;
      const result = (await results)[index] as PromiseSettledResult<unknown>;
      if (result.status === 'rejected') throw result.reason;
      return effect === 'append' ? result.value : lastToken(result.value);
    });
  });
  resolve(batch.settle());
  return Promise.all([...calls, append(turn, keys[0])]);
}

function withResolvers<Value>(): { promise: Promise<Value>; resolve: (value: Promise<Value>) => void } {
  let resolve!: (value: Promise<Value>) => void;
  const promise = new Promise<Value>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

export function watch({ redis, keys, call }: Turn, thinkMs = 0): Promise<void> {
  const { log: key, constant } = keys;
  return call({ key, effect: 'append', needs: ['whole slot', 'lease'], unordered: true }, (token) =>
    redis.with({ exactlyOnce: false }).watch(constant, async (tx) => {
      await sleep(thinkMs);
      return (await tx.multi().append(key, token).exec())[0];
    }),
  );
}

export function pop({ redis, call }: Turn, key: string, blockMs: number): Promise<void> {
  return call({ key, effect: 'pop', needs: ['whole slot', 'lease'], unordered: true, blockMs }, async () => {
    const popped = await redis.with({ exactlyOnce: false }).blpop(key, blockMs / 1000);
    if (popped !== null) expectReply(popped[0], key);
    return popped?.[1];
  });
}

/** A write, and then a wait for that many replicas. Only the write's result is kept. */
export function replicate({ redis, keys, call }: Turn, replicas: number, blockMs: number): Promise<void> {
  const key = keys.log;
  const needs: Intent['needs'] = ['whole slot', 'lease'];
  return call({ key, effect: 'append', needs, unordered: true, blockMs }, async (token) => {
    const batch = redis.with({ exactlyOnce: false }).pipeline().append(key, token);
    const [result] = await batch.wait(replicas, blockMs).settle();
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  });
}

export const WORKS = {
  append: (turn) => append(turn),
  read: (turn) => read(turn),

  /** Calls on one key that are not awaited, some in one turn of the event loop and some not. */
  async sequence(turn) {
    const key = anyLog(turn);
    const calls: Promise<unknown>[] = [];
    for (let i = 0; i < 2; i++) {
      calls.push(times(2, () => turn.random.pick([append, append, read])(turn, key)));
      await sleep(turn.random.below(10));
    }
    await Promise.all(calls);
  },

  constant: ({ redis, keys: { constant: key }, call }) =>
    call({ key }, async () => expectReply(await redis.get(key), key)),

  hash: ({ redis, keys: { hash: key }, call }) =>
    call({ key }, async () =>
      expectReply(Object.entries(await redis.hgetall(key)).sort(), Object.entries(HASH).sort()),
    ),

  mget({ redis, anyKeys, call }) {
    const keys = [...new Set(Array.from({ length: 4 }, () => anyKeys().constant))];
    return call({ keys }, async () => expectReply(await redis.mget(keys), keys));
  },

  'write pair': ({ redis, keys: { debit, credit }, call }) =>
    call({ keys: [debit, credit], needs: ['whole slot'] }, (token) =>
      redis.mset(debit, token, credit, token),
    ),

  /** One of the keys is read alone first, which a cache may then hold without the other. */
  async 'read pair'({ redis, keys: { debit, credit }, call }) {
    await call({ key: debit }, () => redis.get(debit));
    await call({ keys: [debit, credit], needs: ['whole slot'] }, () => redis.mget(debit, credit));
  },

  pipeline: (turn) => pipeline(turn, false),
  'staged pipeline': (turn) => pipeline(turn, true),

  transaction({ redis, keys: { scriptLog: key, ring }, call }) {
    return call(
      { key, keys: [key, ring], effect: 'append', needs: ['whole slot'], unordered: true },
      async (token) => {
        const [length, , pushed] = await redis
          .multi()
          .append(key, token)
          .del(ring)
          .rpush(ring, 'item')
          .exec();
        expectReply(pushed, 1);
        return length;
      },
    );
  },

  'transaction that deletes': ({ redis, keys: { ring: key }, call }) =>
    call({ key, needs: ['whole slot'] }, async () =>
      expectReply(await redis.multi().del(key).rpush(key, 'item').exec(), [1, 1]),
    ),

  script(turn) {
    const key = scriptLog(turn);
    const intent = { key, effect: 'append', needs: ['whole slot'] } satisfies Partial<Intent>;
    return turn.call(intent, (token) => evaluate(turn, APPEND, key, token));
  },

  'script that deletes': (turn) =>
    turn.call({ key: turn.keys.ring, needs: ['whole slot'] }, async (token) =>
      expectReply(await evaluate(turn, ROTATE, turn.keys.ring, token), token),
    ),

  'script with an undeclared key'(turn) {
    const { scriptLog: key, constant } = turn.keys;
    return turn.call({ key, needs: ['whole slot'] }, async () =>
      expectReply(await evaluate(turn, READ_UNDECLARED, key, constant), constant),
    );
  },

  /** Other calls follow it in the same write, where a stray reply would reach them. */
  'script that fails'(turn) {
    const key = scriptLog(turn);
    const lua = `redis.call('APPEND', KEYS[1], ARGV[1]) ${turn.random.pick(FAILURES)}`;
    const failing = turn.call(
      { key, effect: 'append', needs: ['whole slot'], fails: true },
      async (token) => {
        throw wrongReply(await evaluate(turn, lua, key, token, turn.random.pick(AWKWARD)), 'an error');
      },
    );
    return Promise.all([failing, append(turn, turn.keys.log), read(turn, turn.keys.log)]);
  },

  'unknown command': ({ redis, keys: { scratch: key }, call, random }) =>
    call({ key, needs: ['whole slot'], fails: true }, () => redis.call(`NOSUCH.${random.below(1e6)}`, key)),

  push: ({ redis, keys: { queue: key }, call }) =>
    call({ key, effect: 'push' }, (token) => redis.rpush(key, token)),
  pop: (turn) => pop(turn, turn.keys.queue, BLOCK_MS),
  watch: (turn) => watch(turn),
  wait: (turn) => replicate(turn, 1, BLOCK_MS),

  publish({ redis, random, call }) {
    const key = random.pick([CHANNEL, MATCHED_CHANNEL]);
    return call({ key, keys: [], effect: 'publish', needs: ['any primary'] }, (token) =>
      redis.publish(key, token),
    );
  },

  async spublish({ redis, keys: { shardedChannel: key }, call, isRedis6 }) {
    if (!isRedis6) await call({ key, effect: 'publish' }, (token) => redis.spublish(key, token));
  },

  /** Its name never recurs, so anything that is kept by name would pile up. */
  'brief subscription': ({ redis, call }) =>
    call({ needs: ['every primary'] }, async (token) =>
      (await redis.subscribe(token, () => {})).unsubscribe(),
    ),
} satisfies Record<string, Work>;
