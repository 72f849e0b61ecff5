import fc from 'fast-check';
import { fieldsOf, itemsOf } from '../../src/commands/command-info';

const KEY = Symbol('key');
const KEY_COUNT = Symbol('numkeys');

/** Every list in one call has the same length, so that counts, keys, weights and IDs agree. */
function sequence(parameters, length) {
  return fc
    .tuple(...parameters.map((reply) => parameter(fieldsOf(reply), length)))
    .map((parts) => parts.flat());
}

function value(fields, length) {
  const children = itemsOf(fields.get('arguments'));
  if (fields.get('name') === 'numkeys') return fc.constant([KEY_COUNT]);
  switch (fields.get('type')) {
    case 'pure-token':
      return fc.constant([]);
    case 'key':
      return fc.constant([KEY]);
    case 'block':
      return sequence(children, length);
    case 'oneof':
      return fc.oneof(...children.map((child) => sequence([child], length)));
    default:
      return fc.constant(['1']);
  }
}

function parameter(fields, length) {
  const flags = itemsOf(fields.get('flags'));
  const token = fields.has('token') ? [fields.get('token')] : [];
  const times = flags.includes('multiple') ? length : 1;
  const present = fc
    .array(value(fields, length), { minLength: times, maxLength: times })
    .map((values) =>
      flags.includes('multiple_token')
        ? values.flatMap((v) => [...token, ...v])
        : [...token, ...values.flat()],
    );
  const isCountedList = fields.get('type') === 'key' && flags.includes('multiple');
  return flags.includes('optional') && !isCountedList ? fc.oneof(fc.constant([]), present) : present;
}

/** Calls that follow a command's syntax in `COMMAND DOCS`, in which no two keys are alike. */
export function callsOf(name, parameters) {
  return fc
    .integer({ min: 1, max: 3 })
    .chain((length) =>
      sequence(parameters, length).map((args) => [
        ...name.toUpperCase().split('|'),
        ...args.map((arg, i) => (arg === KEY ? `key${i}` : arg === KEY_COUNT ? String(length) : arg)),
      ]),
    );
}
