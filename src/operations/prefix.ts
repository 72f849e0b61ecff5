import { type CommandSpec, keyPositions, sortPatterns } from '../commands';
import type { Field } from '../protocol/encode';

export function prefixed(prefix: string, key: Field): Field {
  return typeof key === 'string' ? prefix + key : Buffer.concat([Buffer.from(prefix), key]);
}

/** A glob pattern for those of the prefix's keys that match `pattern`. The prefix itself stays text. */
export function prefixedPattern(prefix: string, pattern: Field): Field {
  return prefixed(prefix.replace(/[\\*?[\]]/g, '\\$&'), pattern);
}

/** Puts the prefix, in place, on every argument that names keys. */
export function addPrefix(prefix: string, spec: CommandSpec, fields: Field[]): void {
  if (spec.keys[0]?.notKey) return;
  const positions = keyPositions(spec, fields);
  if (spec.word === 'SORT' || spec.word === 'SORT_RO') positions.push(...sortPatterns(fields));
  else if (spec.name === 'CLUSTER KEYSLOT' && fields.length > 1) positions.push(1);
  for (const at of positions) fields[at] = prefixed(prefix, fields[at] as Field);
}
