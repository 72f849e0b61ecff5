// Every feature and interface on inputs that nothing was tuned to. The cells cover each size and form; they are not the full product.
import { del, mget, mset, pipeline } from './tasks/batches';
import { blpop, hgetall, readRange, scanHash } from './tasks/collections';
import { type Form, small, tagged, withKeys, withValues } from './tasks/entries';
import { publish } from './tasks/messages';
import { check, firstReply } from './tasks/programs';
import { get, getByCall, set, watch } from './tasks/strings';
import type { Workload } from './workloads';

type Cell = Omit<Workload, 'target'>;

const SIZES = { '1b': 1, '100b': 100, '4kb': 4000, '64kb': 64_000, '1mb': 1e6, '50mb': 50e6 };
const FORMS = { ascii: 'ASCII text', utf8: 'non-ASCII text', buffer: 'Buffer' };

function value(verb: 'get' | 'set', size: keyof typeof SIZES, form: Form): [string, Cell] {
  const bytes = SIZES[size];
  const cell = {
    title: `${verb} of ${size.toUpperCase().replace(/\d+/, '$& ')}, ${FORMS[form]}`,
    callers: bytes > 1e6 ? 1 : bytes > 4000 ? 8 : 64,
    setup: { buffers: verb === 'get' && form === 'buffer' },
    task: () => ({ get, set })[verb](withValues(form, bytes)),
  };
  return [`${verb}-${size}-${form}`, cell];
}

// biome-ignore format: one size on each line
const values = Object.fromEntries([
  value('get', '1b', 'ascii'),   value('get', '1b', 'buffer'),
  value('get', '100b', 'utf8'),
  value('get', '4kb', 'buffer'),
  value('get', '64kb', 'utf8'),
  value('get', '1mb', 'ascii'),  value('get', '1mb', 'buffer'),
  value('get', '50mb', 'ascii'), value('get', '50mb', 'utf8'), value('get', '50mb', 'buffer'),
  value('set', '1b', 'buffer'),
  value('set', '100b', 'utf8'),
  value('set', '4kb', 'ascii'),
  value('set', '64kb', 'utf8'),  value('set', '64kb', 'buffer'),
  value('set', '1mb', 'ascii'),  value('set', '1mb', 'buffer'),
  value('set', '50mb', 'ascii'), value('set', '50mb', 'utf8'), value('set', '50mb', 'buffer'),
]);

// biome-ignore format: one cell on each line
const keys = {
  'key-long':    { title: 'get by a key of 1 KB',            callers: 64, task: () => get(withKeys('ascii', 1000)) },
  'key-utf8':    { title: 'get by a non-ASCII key',          callers: 64, task: () => get(withKeys('utf8', 40)) },
  'key-binary':  { title: 'get by a binary key',             callers: 64, task: () => get(withKeys('buffer', 16)) },
  'mget-tagged': { title: 'mget of 100 keys with one tag',   callers: 8,  task: () => mget(tagged(small(), 100), 100), setup: { oneSlot: true } },
};

const batches = Object.fromEntries(
  Object.entries({ mget, mset, del, pipeline }).flatMap(([verb, task]) =>
    [2, 100_000].map((size): [string, Cell] => [
      `${verb}-${size}`,
      {
        title: `${verb} of ${size.toLocaleString('en-US')} keys`,
        callers: size === 2 ? 64 : 1,
        hasBuiltIn: verb !== 'pipeline',
        task: () => task(small(100_000), size),
      },
    ]),
  ),
);

const buffers = { buffers: true };

// biome-ignore format: one cell on each line
const replies = {
  'list-text':   { title: 'lrange of 100,000 items, text',     callers: 1, task: () => readRange('lrange', 2, 100_000) },
  'list-buffer': { title: 'lrange of 100,000 items, Buffer',   callers: 1, task: () => readRange('lrange', 2, 100_000, true), setup: buffers },
  'hash-text':   { title: 'hgetall of 100,000 fields, text',   callers: 1, task: () => hgetall(2, 100_000, 20) },
  'hash-buffer': { title: 'hgetall of 100,000 fields, Buffer', callers: 1, task: () => hgetall(2, 100_000, 20, true), setup: buffers },
};

const gets = { task: () => get(small()) };
const sets = { task: () => set(small()) };
const mgets = { task: () => mget(small(), 100) };

// biome-ignore format: one cell on each line
const conditions = {
  'set-1':         { ...sets,  title: 'set',                                callers: 1 },
  'get-4':         { ...gets,  title: 'get',                                callers: 4 },
  'get-10000':     { ...gets,  title: 'get',                                callers: 10_000 },
  'signal-fresh':  { ...gets,  title: 'get with a new signal',              callers: 64,  setup: { signal: 'fresh' } },
  'signal-shared': { ...gets,  title: 'get with a shared signal',           callers: 64,  setup: { signal: 'shared' } },
  'get-wide':      { ...gets,  title: 'get on 12 primaries',                callers: 64,  servers: { primaries: 12 } },
  'mget-wide':     { ...mgets, title: 'mget of 100 keys on 12 primaries',   callers: 8,   servers: { primaries: 12 } },
  'get-1-far':     { ...gets,  title: 'get with 1 ms added',                callers: 1,   servers: { delayMs: 1 } },
  'get-256-far':   { ...gets,  title: 'get with 1 ms added',                callers: 256, servers: { delayMs: 1 } },
  'get-reshard':   { ...gets,  title: 'get during a reshard',               callers: 64,  servers: { resharding: true } },
  'mget-reshard':  { ...mgets, title: 'mget of 100 keys during a reshard',  callers: 8,   servers: { resharding: true }, hasBuiltIn: true },
} satisfies Record<string, Cell>;

const adapter = { setup: { through: 'ioredis' }, peers: ['ioredis', 'ioredis-auto'] } satisfies Partial<Cell>;
const keyv = { setup: { through: 'keyv' }, peers: ['node-redis'] } satisfies Partial<Cell>;
const sessions = { setup: { through: 'sessions' }, peers: ['node-redis'] } satisfies Partial<Cell>;

// biome-ignore format: one cell on each line
const interfaces = {
  require:            { title: 'get on the CommonJS build',            callers: 256, ...gets, setup: { through: 'require' } },
  view:               { title: 'get on a new view',                    callers: 64, ...gets, setup: { through: 'view' } },
  call:               { title: 'GET by call',                          callers: 64, task: () => getByCall(small()) },
  'ioredis-get':      { title: 'slotwise/ioredis: get',                callers: 1,  ...adapter, ...gets },
  'ioredis-pipeline': { title: 'slotwise/ioredis: pipeline of 100',    callers: 8,  ...adapter, task: () => pipeline(small(), 100) },
  'keyv-get':         { title: 'slotwise/keyv: get',                   callers: 64, ...keyv, ...gets },
  'keyv-set':         { title: 'slotwise/keyv: set',                   callers: 1,  ...keyv, ...sets },
  'session-get':      { title: 'slotwise/connect-redis: get',          callers: 1,  ...sessions, ...gets },
  'session-set':      { title: 'slotwise/connect-redis: set',          callers: 64, ...sessions, ...sets },
  blpop:              { title: 'blpop of a waiting item',              callers: 8,  task: () => blpop(small(200), 100), holdsConnection: true },
  watch:              { title: 'watch, get and set',                   callers: 8,  task: () => watch(small()), holdsConnection: true },
  publish:            { title: 'publish',                              callers: 64, task: () => publish(small(1000)) },
  'scan-hash':        { title: 'scanHash over 100,000 fields',         callers: 1,  task: () => scanHash(100_000, 1000) },
  start:              { title: 'process start to first reply',         callers: 1,  task: () => firstReply, peers: ['ioredis', 'node-redis', 'glide'] },
  check:              { title: 'slotwise check',                       callers: 1,  task: () => check, peers: ['redis-cli'] },
} satisfies Record<string, Cell>;

/** No cell may be more than 5% behind the best peer. */
export const WIDTH_LIMIT = 0.95;

function ranked(cells: Record<string, Cell>): Record<string, Workload> {
  return Object.fromEntries(
    Object.entries(cells).map(([name, cell]) => [
      name,
      { ...cell, target: { must: WIDTH_LIMIT }, setup: { ...cell.setup, heavy: true } },
    ]),
  );
}

export const widthGroups = Object.entries({ values, keys, batches, replies, conditions, interfaces }).map(
  ([group, cells]) => [group, ranked(cells)] as const,
);
