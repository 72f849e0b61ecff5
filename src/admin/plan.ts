/** How many of `total` things each of `parts` holders gets. The larger shares come first. */
export function evenShares(total: number, parts: number): number[] {
  return Array.from({ length: parts }, (_, i) => Math.floor(total / parts) + (i < total % parts ? 1 : 0));
}

export interface Move<Node> {
  from: Node;
  to: Node;
  slots: number[];
}

/**
 * The fewest slot moves that leave the primaries within one slot of each other, and `drained` with none.
 * At least one primary must stay.
 */
export function planRebalance<Node>(
  holdings: ReadonlyMap<Node, readonly number[]>,
  drained?: Node,
): Move<Node>[] {
  const largestFirst = [...holdings].sort(([, a], [, b]) => b.length - a.length);
  const staying = largestFirst.map(([node]) => node).filter((node) => node !== drained);
  const total = largestFirst.reduce((sum, [, slots]) => sum + slots.length, 0);
  const shares = evenShares(total, staying.length);
  const accounts = largestFirst.map(([node, slots]) => {
    const share = shares[staying.indexOf(node)] ?? 0;
    return { node, spare: slots.slice(share), lacking: share - slots.length };
  });

  const moves: Move<Node>[] = [];
  for (const taker of accounts) {
    for (const giver of accounts) {
      const slots = giver.spare.splice(0, taker.lacking);
      taker.lacking -= slots.length;
      if (slots.length > 0) moves.push({ from: giver.node, to: taker.node, slots });
    }
  }
  return moves;
}
