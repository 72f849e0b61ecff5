/** The distinct items of a scan. `meanwhile` runs once, with the first of them. */
export async function scanned(scan: AsyncIterable<unknown>, meanwhile?: (first) => unknown) {
  const items = new Set();
  for await (const item of scan) {
    if (items.size === 0) await meanwhile?.(item);
    items.add(item);
  }
  return items;
}

export const withValues = (keys: string[]) => new Map(keys.map((key) => [key, 'value']));
