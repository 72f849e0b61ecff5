import { findOption, OPTIONS, type OptionSyntax } from './options';
import type { KeySpec } from './row';
import type { CommandSpec } from './spec';
import { keywordOf, numberOf } from './tokens';

export type KeyFinder = (args: readonly unknown[]) => number[];

/** These replace key specifications that are incomplete, or that an argument spelt like a keyword misleads. */
export const KEY_FINDERS: Readonly<Record<string, KeyFinder>> = {
  GEORADIUS: (args) => sourceAndDestinations(OPTIONS.GEORADIUS, args, ['STORE', 'STOREDIST']),
  GEORADIUSBYMEMBER: (args) => sourceAndDestinations(OPTIONS.GEORADIUSBYMEMBER, args, ['STORE', 'STOREDIST']),
  MIGRATE: migratedKeys,
  SORT: (args) => sourceAndDestinations(OPTIONS.SORT, args, ['STORE']),
  XREAD: streamKeys,
  XREADGROUP: streamKeys,
};

/**
 * The indexes in `args` of everything that decides the slot. For a malformed call, which the server will
 * refuse, they are a guess, but always within `args`.
 */
export function keyPositions(spec: CommandSpec, args: readonly unknown[]): number[] {
  if (spec.findKeys) return spec.findKeys(args);
  const positions: number[] = [];
  for (const keySpec of spec.keys) addKeys(positions, keySpec, args);
  return positions;
}

function addKeys(positions: number[], spec: KeySpec, args: readonly unknown[]): void {
  let first = spec.after === undefined ? spec.at : behindKeyword(spec.after, spec.at, args);
  if (first < 0) return;
  const step = spec.step ?? 1;
  let last = spec.last ?? 0;
  if (spec.counted) {
    const count = numberOf(args[first + spec.counted[0]]);
    first += spec.counted[1];
    last = first + (count - 1) * step;
    if (!Number.isInteger(count) || last >= args.length) return;
  } else if (last >= 0) last += first;
  else last += first + Math.floor((args.length - first) / (spec.share ?? 1));
  for (let i = first; i <= last && i < args.length; i += step) positions.push(i);
}

function behindKeyword(keyword: string, from: number, args: readonly unknown[]): number {
  const direction = from < 0 ? -1 : 1;
  for (let i = from < 0 ? args.length + from : from; i >= 0 && i < args.length; i += direction) {
    if (keywordOf(args[i]) === keyword) return i + 1;
  }
  return -1;
}

function keysOf(spec: KeySpec, args: readonly unknown[]): number[] {
  const positions: number[] = [];
  addKeys(positions, spec, args);
  return positions;
}

function sourceAndDestinations(syntax: OptionSyntax, args: readonly unknown[], options: string[]): number[] {
  if (args.length === 0) return [];
  return [0, ...options.map((option) => findOption(syntax, args, option)).filter((at) => at >= 0)];
}

function migratedKeys(args: readonly unknown[]): number[] {
  const at = findOption(OPTIONS.MIGRATE, args, 'KEYS');
  return keysOf(at < 0 ? { at: 2 } : { at, last: -1 }, args);
}

function streamKeys(args: readonly unknown[]): number[] {
  return keysOf({ at: findOption(OPTIONS.XREAD, args, 'STREAMS'), last: -1, share: 2 }, args);
}

/** The indexes of the patterns after `BY` and `GET`, from which `SORT` makes the names of other keys. */
export function sortPatterns(args: readonly unknown[]): number[] {
  const { from, values }: OptionSyntax = OPTIONS.SORT;
  const positions: number[] = [];
  for (let i = from; i < args.length - 1; i++) {
    const keyword = keywordOf(args[i]);
    if ((keyword === 'BY' || keyword === 'GET') && String(args[i + 1]).includes('*')) positions.push(i + 1);
    i += values[keyword] ?? 0;
  }
  return positions;
}
