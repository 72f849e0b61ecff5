import type { CallSettings } from '../base/options';
import type { CommandSpec } from '../commands';
import type { Field } from '../protocol/encode';
import { keyIdentity } from '../protocol/slot';

/** A command whose reply is stored as one: a read of one key, or an `MGET` of keys that share a hash tag. */
export interface Read {
  readonly spec: CommandSpec;
  /** Its arguments, of which the keys come first. */
  readonly fields: Field[];
  /** The identities of the keys. The reply is stored under the first. */
  readonly keys: readonly string[];
  /** See `readName`. */
  readonly name: string;
}

/** What tells one read of a key from another. */
export function readName(word: string, fields: readonly Field[], { buffers, bigints }: CallSettings): string {
  let name = buffers || bigints ? `${word} ${buffers} ${bigints}` : word;
  for (let i = 1; i < fields.length; i++) {
    const identity = keyIdentity(fields[i] as Field);
    name += `:${identity.length}:${identity}`;
  }
  return name;
}
