// The keys and values that tasks work on.
import type { Bytes } from '../clients/client';

export interface Entry<Kind extends Bytes = string> {
  readonly key: Kind;
  readonly value: Kind;
}

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

export function chunks<Item>(items: Item[], size: number): Item[][] {
  return range(Math.floor(items.length / size)).map((index) => items.slice(index * size, (index + 1) * size));
}

/** A value that starts with its label. It goes through a Buffer because V8 keeps a padded string as a rope. */
export const filled = (label: string, bytes: number): string => Buffer.alloc(bytes, `${label};`).toString();

/** Characters of two, three and four bytes. */
const NON_ASCII = 'é日本🙂';

/** Ways to make so many bytes from a label. The bytes of a `buffer` are not valid UTF-8. */
export const forms = {
  ascii: filled,
  utf8: (label, bytes) => filled(label + NON_ASCII, bytes),
  buffer: (label, bytes) => Buffer.alloc(bytes, `${label}\xff\0`, 'latin1'),
} satisfies Record<string, (label: string, bytes: number) => Bytes>;

export type Form = keyof typeof forms;

/** Untagged keys, each with a value of its own, so that a reply given to the wrong caller is noticed. */
export function strings(count: number, bytes: number): Entry[] {
  return range(count).map((index) => ({ key: `s${bytes}:${index}`, value: filled(String(index), bytes) }));
}

export const small = (count = 20_000): Entry[] => strings(count, 100);

/** About 16 MB of values of one size and form, and at least two. */
export function withValues(form: Form, bytes: number): Entry<Bytes>[] {
  const count = Math.min(20_000, Math.max(2, Math.floor(16e6 / bytes)));
  return range(count).map((index) => ({ key: `v:${index}`, value: forms[form](String(index), bytes) }));
}

export const withKeys = (form: Form, bytes: number): Entry<Bytes>[] =>
  small().map(({ value }, index) => ({ key: forms[form](String(index), bytes), value }));

/** Gives each run of `size` keys a hash tag of its own. */
export const tagged = (entries: Entry[], size: number): Entry[] =>
  entries.map(({ key, value }, index) => ({ key: `{${Math.floor(index / size)}}${key}`, value }));
