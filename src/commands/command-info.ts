import type { Reply } from '../protocol/replies';
import type { KeySpec, Row } from './row';

const FLAGS = { readonly: 'readOnly', admin: 'admin', blocking: 'blocking' } as const;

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

/** Reads one entry of `COMMAND` or `COMMAND INFO`. Before Redis 7, an entry ends ahead of the tips. */
export function parseCommandInfo(entry: Reply): [name: string, row: Row] {
  const [fullName, , flags, first, last, step, , tips, specs, children] = itemsOf(entry);
  const row: { -readonly [Field in keyof Row]: Row[Field] } = {};

  const flagged = itemsOf(flags).map(String);
  for (const [flag, field] of Object.entries(FLAGS)) if (flagged.includes(flag)) row[field] = true;

  const keys = itemsOf(specs).flatMap(parseKeySpec);
  if (keys.length === 0 && Number(first) > 0)
    keys.push(plainRange(Number(first), Number(last), Number(step)));

  if (keys.length > 0) row.keys = keys;
  else {
    for (const tip of itemsOf(tips)) {
      const [kind, policy] = String(tip).toLowerCase().split(':');
      if (kind === 'request_policy') row.request = policy;
      if (kind === 'response_policy') row.response = policy;
    }
  }

  const subcommands = itemsOf(children).map(parseCommandInfo);
  if (subcommands.length > 0) row.subcommands = Object.fromEntries(subcommands);

  const name = String(fullName).toUpperCase();
  return [name.slice(name.indexOf('|') + 1), row];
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
      return { at: Number(spec.get('index')) - 1 };
    case 'keyword': {
      const from = Number(spec.get('startfrom'));
      return { at: from > 0 ? from - 1 : from, after: String(spec.get('keyword')).toUpperCase() };
    }
    default:
      return undefined;
  }
}

function parseExtent(find: Map<string, Reply>): Partial<KeySpec> | undefined {
  const spec = fieldsOf(find.get('spec'));
  const step = stride(Number(spec.get('keystep')));
  switch (String(find.get('type'))) {
    case 'range': {
      const last = Number(spec.get('lastkey'));
      const share = Number(spec.get('limit'));
      return { ...(last !== 0 && { last }), ...step, ...(share > 1 && { share }) };
    }
    case 'keynum':
      return { counted: [Number(spec.get('keynumidx')), Number(spec.get('firstkey'))], ...step };
    default:
      return undefined;
  }
}
