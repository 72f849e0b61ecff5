import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ReplyReader } from '../../src/protocol/reader';
import { Status, toResp } from '../support/resp';

const line = fc.stringMatching(/^[ -~]{0,20}$/);
const SAFE = BigInt(Number.MAX_SAFE_INTEGER);
const integer = fc.oneof(
  fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  fc.bigInt(-1000n, 1000n),
  fc.bigInt(SAFE - 60n, SAFE + 60n),
  fc.bigInt(-SAFE - 60n, -SAFE + 60n),
);
const bulk = fc.oneof(
  fc.string({ unit: 'grapheme' }),
  fc.string({ unit: fc.constantFrom('+', '\r', '\n', '$', ':', '1') }),
  fc.uint8Array({ maxLength: 300, size: 'max' }).map((bytes) => Buffer.from(bytes)),
);
const leaf = fc.oneof(
  bulk,
  integer,
  fc.constant(null),
  line.map((text) => new Status(text)),
  line.map((text) => new Error(`ERR ${text}`)),
);
const { reply } = fc.letrec((tie) => ({
  reply: fc.oneof({ maxDepth: 4 }, leaf, fc.array(tie('reply'), { maxLength: 5 })),
}));
const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 500 })), {
  minLength: 1,
});

const isWide = (value) => typeof value === 'bigint' && (value > SAFE || value < -SAFE);

function expected(sent, buffers) {
  if (Array.isArray(sent)) return sent.map((item) => expected(item, buffers));
  if (sent instanceof Status) return sent.text;
  if (typeof sent === 'bigint') return isWide(sent) ? sent : Number(sent);
  if (sent === null || sent instanceof Error) return sent;
  return buffers ? Buffer.from(sent) : sent.toString();
}

function comparable(value) {
  if (Array.isArray(value)) return value.map(comparable);
  return value instanceof Error ? { error: value.message } : value;
}

/** Reads as a connection does: the mode changes between replies, and each read overwrites what it may. */
function read(text, sizes, modes) {
  const replies = [];
  const reader = new ReplyReader({
    onReply: (value, wide) => {
      replies.push({ value, wide });
      reader.buffers = modes[replies.length] === true;
    },
  });
  reader.buffers = modes[0] === true;
  const bytes = Buffer.from(text);
  for (let start = 0, turn = 0; start < bytes.length; turn++) {
    const size = bytes.copy(
      reader.free,
      0,
      start,
      Math.min(start + sizes[turn % sizes.length], bytes.length),
    );
    reader.read(size);
    start += size;
  }
  expect(reader.underWay).toBe(0);
  reader.free.fill('#');
  return replies;
}

test('reads any replies exactly, as strings or Buffers, wherever the chunks are cut', () => {
  const exchanges = fc.array(fc.tuple(reply, fc.boolean()), { minLength: 1, maxLength: 6 });
  const property = fc.property(exchanges, chunkSizes, (sent, sizes) => {
    const bytes = Buffer.concat(sent.map(([value]) => toResp(value)));
    const modes = sent.map(([, buffers]) => buffers);
    const replies = read(bytes, sizes, modes);
    expect(replies.map(({ value }) => comparable(value))).toEqual(
      sent.map(([value, buffers]) => comparable(expected(value, buffers))),
    );
    expect(replies.map(({ wide }) => wide)).toEqual(sent.map(([value]) => [value].flat(9).find(isWide)));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('reads a null array as null', () => {
  expect(read('*-1\r\n*1\r\n*-1\r\n', [1], []).map(({ value }) => value)).toEqual([null, [null]]);
});

test('a small Buffer does not keep its chunk alive', () => {
  const bytes = Buffer.concat([toResp('small'), toResp('x'.repeat(200_000))]);
  const [{ value }] = read(bytes, [bytes.length], [true, false]);
  expect(value.buffer.byteLength).toBeLessThan(100_000);
});

test('reads long strings and arrays exactly, back to back', () => {
  const long = fc.tuple(fc.nat(700_000), fc.constantFrom('a', 'é', '\r\n$'), fc.boolean(), fc.boolean());
  const sizes = fc.array(fc.integer({ min: 3000, max: 400_000 }), { minLength: 1 });
  const property = fc.property(fc.array(long, { minLength: 1, maxLength: 4 }), sizes, (plans, sizes) => {
    const sent = plans.map(([length, unit, isArray], turn) =>
      isArray
        ? Array.from({ length: length >> 7 }, (_, i) => `${i}${unit.repeat(i % 200)}`)
        : `${turn}${unit.repeat(length)}`,
    );
    const modes = plans.map(([, , , buffers]) => buffers);
    const replies = read(Buffer.concat(sent.map((value) => toResp(value))), sizes, modes);
    const kinds = replies.map(({ value }) => [value].flat().every(Buffer.isBuffer));
    expect(kinds).toEqual(sent.map((value, turn) => modes[turn] || value.length === 0));
    expect(replies.every(({ value }, turn) => String(value) === String(sent[turn]))).toBe(true);
  });
  fc.assert(property, { seed: 2, numRuns: 40 });
});

test.each([
  ['HTTP/1.1 400 Bad Request\r\n', /starts with byte 0x48/],
  [':12x\r\n', /other characters than digits/],
  ['$ \r\n', /other characters than digits/],
  ['*\r\n', /no digits/],
  [`:${'1'.repeat(20)}`, /too many digits/],
  ['$-2\r\n', /negative/],
  ['+OK\rX', /CR LF/],
  ['$2\r\nabc\r\n', /not as long as it says/],
  ['$99999999999\r\nabc', /string is longer than a reply can be/],
  ['*2147483647\r\n', /array is longer than a reply can be/],
])('throws on %j', (text, reason) => {
  for (const size of [1, 100]) expect(() => read(text, [size], [])).toThrow(reason);
});

test('throws on arrays nested too deep, but not on as many side by side', () => {
  expect(() => read('*2\r\n:1\r\n'.repeat(1001), [500], [])).toThrow(/nested over 1000 deep/);
  expect(read(`*2000\r\n${'*1\r\n*1\r\n:1\r\n'.repeat(2000)}`, [500], [])[0].value).toHaveLength(2000);
});

test('throws on a line that never ends', () => {
  expect(() => read(`+${'x'.repeat(17 << 20)}`, [1 << 20], [])).toThrow(/longer than 16 MiB/);
  expect(read(`-${'x'.repeat(2 << 20)}\r\n`, [65_536], [])[0].value.message).toHaveLength(2 << 20);
});

test('takes no memory on the word of a length', () => {
  for (const header of ['$4000000000\r\n', '*30000000\r\n'.repeat(40)]) {
    const reader = new ReplyReader({ onReply: () => expect.unreachable() });
    reader.read(reader.free.write(header));
    expect(reader.free.length).toBeLessThan(100_000);
  }
});
