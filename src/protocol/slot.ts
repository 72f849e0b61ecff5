import calculateSlot from 'cluster-key-slot';
import { invalidArgument, kindOf } from '../base/errors';
import { type Argument, type Field, isArgument, toBytes } from './encode';

export const SLOT_COUNT = 16_384;

const OPEN = 0x7b;
const CLOSE = 0x7d;

/** One view for each length, so that hashing an everyday key allocates nothing. */
const scratch = Buffer.alloc(256);
const scratchViews: Buffer[] = [];

/** The hash slot of a key, as `CLUSTER KEYSLOT` gives it. */
export function keySlot(key: Argument): number {
  if (typeof key === 'string' && key.length <= scratch.length) {
    const { length } = key;
    let allBits = 0;
    let hasEmptyTag = false;
    for (let i = 0, previous = 0; i < length; i++) {
      const code = key.charCodeAt(i);
      if (code === CLOSE && previous === OPEN) hasEmptyTag = true;
      scratch[i] = code;
      allBits |= code;
      previous = code;
    }
    if (allBits < 0x80 && !hasEmptyTag) {
      scratchViews[length] ??= scratch.subarray(0, length);
      return calculateSlot(scratchViews[length]);
    }
  }
  if (!isArgument(key))
    throw invalidArgument(`A key must be a string, bytes or a number, not ${kindOf(key)}.`);
  return slotOfBytes(toBytes(key));
}

function slotOfBytes(bytes: Buffer): number {
  const open = bytes.indexOf(OPEN);
  if (open === -1 || bytes[open + 1] !== CLOSE) return calculateSlot(bytes);
  // After an empty tag the server hashes the whole key, while the package looks for a later tag.
  // CRC16 is linear, so hash the high and the low nibbles apart: neither can hold a brace.
  const nibbles = (mask: number): number => calculateSlot(bytes.map((byte) => byte & mask) as Buffer);
  return nibbles(0xf0) ^ nibbles(0x0f);
}

/** A key from a reply or a request, as the caller knows it. */
export function withoutPrefix<Key extends Field | undefined>(prefix: string, key: Key): Key {
  if (prefix === '' || key === undefined) return key;
  return (
    typeof key === 'string' ? key.slice(prefix.length) : key.subarray(Buffer.byteLength(prefix))
  ) as Key;
}

/** A string that is equal for two keys exactly when their bytes are. */
export function keyIdentity(key: Argument): string {
  if (typeof key === 'string' && Buffer.byteLength(key) === key.length) return key;
  return toBytes(key).toString('latin1');
}

/** The identity of the part of a key that is hashed: its tag, or else all of it. */
export function hashedPart(key: Argument): string {
  const identity = keyIdentity(key);
  const end = tagEnd(identity);
  return end === -1 ? identity : identity.slice(identity.indexOf('{') + 1, end);
}

/** Whether every `stride`th field is text that starts with the same tag. It is far quicker than hashing them. */
export function startWithOneTag(fields: readonly Field[], stride: number): boolean {
  const [first] = fields;
  const start = typeof first === 'string' ? first.slice(0, tagEnd(first) + 1) : '';
  if (start === '') return false;
  for (let i = stride; i < fields.length; i += stride) {
    const key = fields[i];
    if (typeof key !== 'string' || !key.startsWith(start)) return false;
  }
  return true;
}

export function hasTag(key: Field): boolean {
  return tagEnd(typeof key === 'string' ? key : key.toString('latin1')) !== -1;
}

const ABSENT = ':slotwise:';

/** A key that nobody has, in the slot of this one. It starts and ends with it, so an ACL pattern with a `*` covers both. */
export function absentKeyBeside(key: Field): Field {
  if (typeof key !== 'string') return Buffer.from(absentName(key.toString('latin1'), key), 'latin1');
  return absentName(key, key);
}

function absentName(name: string, key: Field): string {
  if (tagEnd(name) !== -1) return name + ABSENT + name;
  const isTagItself = name !== '' && !name.includes('{') && !name.includes('}');
  return `${name.split('{')[0]}{${isTagItself ? name : tagFor(keySlot(key))}}${ABSENT}${name}`;
}

const tags = new Map<number, string>();
let triedTags = 0;

/** A hash tag for the slot, found by counting up. Covering every slot takes some 200,000 tries in all. */
export function tagFor(slot: number): string {
  while (!tags.has(slot)) {
    const tag = (triedTags++).toString(36);
    const found = keySlot(tag);
    if (!tags.has(found)) tags.set(found, tag);
  }
  return tags.get(slot) as string;
}

/** The place of the brace that closes a key's tag, or -1 if it has none. */
function tagEnd(key: string): number {
  const open = key.indexOf('{');
  const close = open === -1 ? -1 : key.indexOf('}', open);
  return close > open + 1 ? close : -1;
}
