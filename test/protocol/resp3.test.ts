import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ReplyReader } from '../../src/protocol/reader';

/** Some RESP3, and the value that RESP2 would give for it, by whether bulk strings are bytes. */
const value = (wire: string, of: (asBytes: boolean) => unknown) => ({ wire, of });
const text = (content: string) => (asBytes: boolean) => (asBytes ? Buffer.from(content) : content);
const aggregate = (type: string, items, size = items.length) =>
  value(`${type}${size}\r\n${items.map(({ wire }) => wire).join('')}`, (asBytes) =>
    items.map(({ of }) => of(asBytes)),
  );

const leaf = fc.oneof(
  fc
    .string({ unit: fc.constantFrom('_', ',', '>', '%', '\r', '\n', '1') })
    .map((s) => value(`$${s.length}\r\n${s}\r\n`, text(s))),
  fc.constantFrom('1.5', '-inf', '3', '1e+30').map((digits) => value(`,${digits}\r\n`, text(digits))),
  fc.constantFrom(
    value('_\r\n', () => null),
    value('#t\r\n', () => 1),
    value('#f\r\n', () => 0),
    value(':7\r\n', () => 7),
    value('+OK\r\n', () => 'OK'),
    value('-ERR no\r\n', () => new Error('ERR no')),
    value('=6\r\ntxt:hi\r\n', text('txt:hi')),
  ),
);
const { reply } = fc.letrec((tie) => ({
  reply: fc.oneof(
    { maxDepth: 2 },
    leaf,
    fc
      .tuple(fc.constantFrom('*', '~'), fc.array(tie('reply')))
      .map(([type, items]) => aggregate(type, items)),
    fc
      .array(fc.tuple(leaf, leaf), { maxLength: 120, size: 'max' })
      .map((pairs) => aggregate('%', pairs.flat(), pairs.length)),
  ),
}));
const push = fc.array(leaf, { minLength: 1 }).map((items) => aggregate('>', items));

test('RESP3 is read in the shapes of RESP2, and pushes are told from replies, however it is cut up', () => {
  const cuts = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });
  const property = fc.property(
    fc.array(fc.oneof(reply, push)),
    cuts,
    fc.boolean(),
    (values, sizes, buffers) => {
      const read = [];
      const reader = new ReplyReader({ onReply: (reply) => read.push([reader.isPush, reply]) });
      reader.allowResp3();
      reader.alwaysBuffers = 'in pushes';
      reader.buffers = buffers;
      const bytes = Buffer.from(values.map(({ wire }) => wire).join(''));
      for (let at = 0, i = 0; at < bytes.length; i++) {
        const size = bytes.copy(reader.free, 0, at, at + sizes[i % sizes.length]);
        reader.read(size);
        at += size;
      }
      expect(read).toEqual(values.map(({ wire, of }) => [wire[0] === '>', of(buffers || wire[0] === '>')]));
    },
  );
  fc.assert(property, { seed: 16, numRuns: 200 });
});

test('a connection for commands takes none of it', () => {
  const reader = new ReplyReader({ onReply: () => expect.unreachable() });
  expect(() => reader.read(reader.free.write('>1\r\n_\r\n'))).toThrow('not a type of RESP2');
});
