import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { keyPositions, lookup, resolve, specFromServer } from '../../src/commands';
import { fieldsOf, itemsOf } from '../../src/commands/command-info';
import { table } from '../../src/commands/table';
import { startCluster } from '../../src/testing';
import { callsOf } from './documented-calls';

const cluster = await startCluster({ primaries: 1 });
afterAll(() => cluster.stop());

const [node] = cluster.nodes;
const entries = await node.call('COMMAND');
const served = new Map(entries.map((entry) => [entry[0].toUpperCase(), specFromServer(entry)]));
const hasDocs = served.get('COMMAND').subcommands !== undefined;

function ourKeys([word, ...args], spec = lookup(word)) {
  return keyPositions(resolve(spec, args), args).map((at) => args[at]);
}

async function serverKeys(call) {
  try {
    return await node.call('COMMAND', 'GETKEYS', ...call);
  } catch (error) {
    if (/no key arguments/.test(error.message)) return [];
    throw new Error(`${call.join(' ')}: ${error.message}`);
  }
}

/** Every command and subcommand that the server documents, with a few calls of each. */
function documented(docs) {
  return [...fieldsOf(docs)].flatMap(([name, reply]) => {
    const doc = fieldsOf(reply);
    if (doc.has('subcommands')) return documented(doc.get('subcommands'));
    return fc.sample(callsOf(name, itemsOf(doc.get('arguments'))), { seed: 1, numRuns: 12 });
  });
}

test.runIf(hasDocs)('finds the keys that the server finds, in every command', async () => {
  const calls = documented(await node.call('COMMAND', 'DOCS')).filter(([word, ...args]) => {
    const spec = lookup(word) && resolve(lookup(word), args);
    // GETKEYS leaves out channels, and MIGRATE's documented syntax allows calls that it refuses.
    return spec && !spec.keys.some(({ notKey }) => notKey) && spec.name !== 'MIGRATE';
  });
  const expected = await Promise.all(calls.map(serverKeys));
  const describe = (call, keys) => `${call.join(' ')} -> ${keys.toSorted()}`;

  const compared = new Set(calls.map(([word, ...args]) => resolve(lookup(word), args).name));
  const leftOut = [...served.values()]
    .flatMap((spec) => [...(spec.subcommands?.values() ?? [spec])])
    .filter(
      ({ name, word, keys }) => lookup(word) && !compared.has(name) && !keys.some(({ notKey }) => notKey),
    );
  expect(leftOut.map(({ name }) => name)).toEqual(['MIGRATE']);
  expect(calls.map((call) => describe(call, ourKeys(call)))).toEqual(
    calls.map((call, i) => describe(call, expected[i])),
  );
});

const AWKWARD = [
  'SORT store',
  'SORT k BY store GET store LIMIT 0 1 ALPHA',
  'SORT k GET # store d DESC',
  'SORT k STORE a STORE b',
  'SORT k STORE get',
  'MIGRATE h 1 keys 0 10 COPY',
  'MIGRATE h 1  0 10 KEYS a b',
  'MIGRATE h 1  0 10 AUTH2 user password REPLACE KEYS a auth b',
  'XREAD STREAMS streams block 0 0',
  'XREAD COUNT 1 BLOCK 5 streams a 0',
  'XREADGROUP GROUP streams streams NOACK STREAMS a b > >',
  'GEORADIUS store 0 0 1 km',
  'GEORADIUS k 0 0 1 km COUNT 1 ANY STORE store',
  'GEORADIUSBYMEMBER k store 1 km ASC',
  'GEORADIUSBYMEMBER k storedist 1 km STOREDIST d',
  'EVAL lua 2 a b c',
  'ZUNIONSTORE d 2 weights 2 WEIGHTS 1 2',
  'BLPOP 1 2 3',
  'MSET a b c d',
  'OBJECT ENCODING k',
  'MEMORY USAGE k SAMPLES 0',
];

test.each(AWKWARD)('agrees with the server on %s', async (line) => {
  const call = line.split(' ');
  expect(ourKeys(call).toSorted()).toEqual((await serverKeys(call)).toSorted());
});

// GETKEYS is no measure for these: some servers' own key search is misled by them.
test.each([
  ['SORT k ALPHA STORE store DESC', ['k', 'store']],
  ['GEORADIUS k 0 0 1 km STORE storedist ASC', ['k', 'storedist']],
  ['MIGRATE h 1  0 10 AUTH keys KEYS a', ['a']],
  ['MIGRATE h 1  0 10 AUTH2 keys keys REPLACE KEYS keys auth b', ['keys', 'auth', 'b']],
])('is not misled by a value spelt like a keyword in %s', (line, keys) => {
  expect(ourKeys(line.split(' '))).toEqual(keys);
});

test("the server's own entries give the same keys as the table", () => {
  for (const line of AWKWARD.filter((line) => hasDocs || !/^(EVAL|ZUNIONSTORE|MEMORY)/.test(line))) {
    const call = line.split(' ');
    expect(ourKeys(call, served.get(call[0])), line).toEqual(ourKeys(call));
  }
});

test('a shard channel decides the slot, and an ordinary one does not', () => {
  expect(ourKeys(['SPUBLISH', 'news', 'hello'])).toEqual(['news']);
  expect(ourKeys(['PUBLISH', 'news', 'hello'])).toEqual([]);
});

test('keywords and counts may be bytes, numbers or bigints', () => {
  for (const count of [1, 1n, Buffer.from('1')]) expect(ourKeys(['EVAL', 'lua', count, 7, 'x'])).toEqual([7]);
  expect(ourKeys(['XREAD', Buffer.from('streams'), '', 0])).toEqual(['']);
});

test('any arguments at all give positions within them, and singleKey is never wrong', () => {
  const argument = fc.constantFrom(
    ...['STORE', 'STREAMS', 'KEYS', 'GROUP', 'LIMIT', 'encoding', 'constructor', '', '1', '1e9'],
    ...[0, 1, 2, -1, 1.5, Infinity, Number.NaN, 2n ** 70n, Buffer.from('2'), null, undefined, {}],
  );
  fc.assert(
    fc.property(fc.array(argument, { maxLength: 9, size: 'max' }), (args) =>
      Object.keys(table).every((word) => {
        const spec = resolve(lookup(word), args);
        const positions = keyPositions(spec, args);
        if (spec.singleKey && args.length > 0) return positions.join() === '0';
        return positions.every((at) => Number.isInteger(at) && at >= 0 && at < args.length);
      }),
    ),
    { seed: 1, numRuns: 300 },
  );
});
