import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ReplyReader } from '../../src/protocol/replies';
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

/** Reads as a connection does: the mode changes between replies, and chunks are overwritten when it is idle. */
function read(bytes, sizes, modes) {
  const replies = [];
  const reader = new ReplyReader({
    onReply: (value, wide) => {
      replies.push({ value, wide });
      reader.buffers = modes[replies.length];
    },
  });
  reader.buffers = modes[0];
  const slab = Buffer.from(bytes);
  for (let start = 0, turn = 0; start < slab.length; turn++) {
    const end = Math.min(start + sizes[turn % sizes.length], slab.length);
    reader.read(slab.subarray(start, end));
    if (reader.idle) slab.fill('#', 0, end);
    start = end;
  }
  expect(reader.idle).toBe(true);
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

test('throws on bytes that are not RESP2', () => {
  expect(() => read('HTTP/1.1 400 Bad Request\r\n', [100], [])).toThrow(/Protocol error/);
});

test('throws on an integer that is not one, and on a string that would never end', () => {
  expect(() => read(':12x\r\n', [100], [])).toThrow(/other characters than digits/);
  expect(() => read('$99999999999\r\nabc', [100], [])).toThrow(/longer than any server holds/);
});
