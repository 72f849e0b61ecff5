import { keywordOf } from './tokens';

/** A command's options, in any order, and how many values follow each. */
export interface OptionSyntax {
  readonly from: number;
  /** `Infinity` for an option that takes all the remaining arguments. */
  readonly values: Readonly<Record<string, number>>;
}

const STREAM_READ = { from: 0, values: { GROUP: 2, COUNT: 1, BLOCK: 1, CLAIM: 1, STREAMS: Infinity } };
const GEO_RADIUS = { COUNT: 1, STORE: 1, STOREDIST: 1 };

/**
 * The commands whose options have to be walked one by one. Searching for a keyword, as the servers' key
 * specifications do, would be misled by a group, a pattern or a password that is spelt like it.
 */
export const OPTIONS = {
  GEOADD: { from: 1, values: { NX: 0, XX: 0, CH: 0 } },
  GEORADIUS: { from: 5, values: GEO_RADIUS },
  GEORADIUSBYMEMBER: { from: 4, values: GEO_RADIUS },
  MIGRATE: { from: 5, values: { AUTH: 1, AUTH2: 2, KEYS: Infinity } },
  SORT: { from: 1, values: { BY: 1, LIMIT: 2, GET: 1, STORE: 1 } },
  XADD: {
    from: 1,
    values: {
      NOMKSTREAM: 0,
      KEEPREF: 0,
      DELREF: 0,
      ACKED: 0,
      IDMPAUTO: 1,
      IDMP: 2,
      MAXLEN: 1,
      MINID: 1,
      LIMIT: 1,
    },
  },
  XREAD: STREAM_READ,
  ZADD: { from: 1, values: { NX: 0, XX: 0, GT: 0, LT: 0, CH: 0, INCR: 0 } },
} satisfies Record<string, OptionSyntax>;

/** The index of the option's first value, or -1. As on the server, the last of a repeated option counts. */
export function findOption(syntax: OptionSyntax, args: readonly unknown[], option: string): number {
  let found = -1;
  for (let i = syntax.from; i < args.length - 1; i++) {
    const keyword = keywordOf(args[i]);
    if (keyword === option) found = i + 1;
    i += syntax.values[keyword] ?? 0;
  }
  return found;
}

/** The index of the first argument that belongs to no option. */
export function skipOptions(syntax: OptionSyntax, args: readonly unknown[]): number {
  let i = syntax.from;
  for (;;) {
    const keyword = keywordOf(args[i]);
    const values = syntax.values[keyword];
    if (values === undefined) return i;
    // A stream's trimming threshold may have its precision in front of it.
    if ((keyword === 'MAXLEN' || keyword === 'MINID') && /^[=~]$/.test(keywordOf(args[i + 1]))) i++;
    i += 1 + values;
  }
}
