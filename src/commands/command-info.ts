import type { Reply } from '../protocol/reader';
import type { KeySpec, Row } from './row';

const FLAGS = {
  readonly: 'readOnly',
  admin: 'admin',
  blocking: 'blocking',
  module: 'module',
  fast: 'fast',
} as const;

const POLICY = /^(\w+):(special|[a-z]+_\w+)$/;

export function itemsOf(reply: Reply | undefined): Reply[] {
  return Array.isArray(reply) ? reply : [];
}

/** RESP2 sends a map as names and values in turn. */
export function fieldsOf(reply: Reply | undefined): Map<string, Reply> {
  const items = itemsOf(reply);
  const fields = new Map<string, Reply>();
  for (let i = 0; i < items.length; i += 2) fields.set(String(items[i]), items[i + 1] ?? null);
  return fields;
}

/** Reads one entry of `COMMAND` or `COMMAND INFO`. Before Redis 7, an entry ends ahead of the tips. Throws if it is not one. */
export function parseCommandInfo(entry: Reply): [name: string, row: Row] {
  const [fullName, , flags, first, last, step, , tips, specs, children] = itemsOf(entry);
  const row: { -readonly [Field in keyof Row]: Row[Field] } = {};

  const flagged = itemsOf(flags).map(String);
  for (const [flag, field] of Object.entries(FLAGS)) if (flagged.includes(flag)) row[field] = true;
  if (!row.readOnly) delete row.fast;

  const keys = itemsOf(specs).flatMap(parseKeySpec);
  if (keys.length === 0 && integer(first) > 0)
    keys.push(plainRange(integer(first), integer(last), integer(step)));

  if (keys.length > 0) row.keys = keys;
  else {
    for (const tip of itemsOf(tips)) {
      const [, kind, policy] = POLICY.exec(String(tip).toLowerCase()) ?? [];
      if (kind === 'request_policy') row.request = policy;
      if (kind === 'response_policy') row.response = policy;
    }
  }

  const subcommands = itemsOf(children).map(parseCommandInfo);
  if (subcommands.length > 0) row.subcommands = Object.fromEntries(subcommands);

  const name = String(fullName).toUpperCase();
  return [name.slice(name.indexOf('|') + 1), row];
}

function integer(reply: Reply | undefined, least = -Infinity): number {
  if (typeof reply !== 'number' || reply < least) throw new Error('COMMAND gave no position for a key');
  return reply;
}

function plainRange(first: number, last: number, step: number): KeySpec {
  return { at: first - 1, ...(last !== first && { last: last < 0 ? last : last - first }), ...stride(step) };
}

function stride(step: number): { step?: number } {
  return step > 1 ? { step } : {};
}

/** Gives nothing for a specification of the type "unknown", which only the server's own code can follow. */
function parseKeySpec(reply: Reply): KeySpec[] {
  const spec = fieldsOf(reply);
  const begin = parseBeginning(fieldsOf(spec.get('begin_search')));
  const extent = parseExtent(fieldsOf(spec.get('find_keys')));
  if (!begin || !extent) return [];
  const notKey = itemsOf(spec.get('flags')).map(String).includes('not_key');
  return [{ ...begin, ...extent, ...(notKey && { notKey }) }];
}

function parseBeginning(search: Map<string, Reply>): KeySpec | undefined {
  const spec = fieldsOf(search.get('spec'));
  switch (String(search.get('type'))) {
    case 'index':
      return { at: integer(spec.get('index')) - 1 };
    case 'keyword': {
      const from = integer(spec.get('startfrom'));
      return { at: from > 0 ? from - 1 : from, after: String(spec.get('keyword')).toUpperCase() };
    }
    default:
      return undefined;
  }
}

function parseExtent(find: Map<string, Reply>): Partial<KeySpec> | undefined {
  const spec = fieldsOf(find.get('spec'));
  const step = stride(integer(spec.get('keystep') ?? 1));
  switch (String(find.get('type'))) {
    case 'range': {
      const last = integer(spec.get('lastkey'));
      const share = integer(spec.get('limit'));
      return { ...(last !== 0 && { last }), ...step, ...(share > 1 && { share }) };
    }
    case 'keynum':
      return { counted: [integer(spec.get('keynumidx'), 0), integer(spec.get('firstkey'), 0)], ...step };
    default:
      return undefined;
  }
}
