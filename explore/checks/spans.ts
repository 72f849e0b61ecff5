import type { Span } from '../history';

export const overlaps = (a: Span, b: Span): boolean => a.from <= b.until && b.from <= a.until;

export const around = (at: number, beforeMs: number, afterMs = beforeMs): Span => ({
  from: at - beforeMs,
  until: at + afterMs,
});

export const widen = <Wide extends Span>(span: Wide, beforeMs: number, afterMs = beforeMs): Wide => ({
  ...span,
  from: span.from - beforeMs,
  until: span.until + afterMs,
});

export const clip = <Clipped extends Span>(span: Clipped, to: Span): Clipped => ({
  ...span,
  from: Math.max(span.from, to.from),
  until: Math.min(span.until, to.until),
});

export const touching = <Found extends Span>(spans: Found[], span: Span): Found[] =>
  spans.filter((other) => overlaps(other, span));

export const anyTouches = (spans: Span[], span: Span): boolean =>
  spans.some((other) => overlaps(other, span));

export const lengthOf = ({ from, until }: Span): number => until - from;

/** The longest part of `span` that none of `covers` touches. */
export function longestGap(span: Span, covers: Span[]): Span {
  let longest = around(span.from, 0);
  let reached = span.from;
  for (const { from, until } of [...touching(covers, span), around(span.until, 0)].sort(
    (a, b) => a.from - b.from,
  )) {
    if (from - reached > lengthOf(longest)) longest = { from: reached, until: from };
    reached = Math.max(reached, until);
  }
  return longest;
}
