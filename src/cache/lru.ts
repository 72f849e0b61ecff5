interface Item<Value> {
  readonly key: string;
  readonly value: Value;
  older: Item<Value> | undefined;
  newer: Item<Value> | undefined;
}

/** A map that drops its least recently used values to keep the sum of their sizes within a bound. */
export class Lru<Value extends { readonly size: number }> {
  totalSize = 0;
  private readonly items = new Map<string, Item<Value>>();
  private oldest: Item<Value> | undefined = undefined;
  private newest: Item<Value> | undefined = undefined;

  constructor(private readonly maxSize: number) {}

  get(key: string): Value | undefined {
    const item = this.items.get(key);
    if (item !== undefined && item !== this.newest) {
      this.unlink(item);
      this.append(item);
    }
    return item?.value;
  }

  /** As `get`, but it does not count as a use. */
  peek(key: string): Value | undefined {
    return this.items.get(key)?.value;
  }

  /** A value that could never fit is not stored, and drops only the one that it would have replaced. */
  set(key: string, value: Value): void {
    this.delete(key);
    if (value.size > this.maxSize) return;
    const item: Item<Value> = { key, value, older: undefined, newer: undefined };
    this.items.set(key, item);
    this.append(item);
    this.totalSize += value.size;
    while (this.oldest && this.totalSize > this.maxSize) this.delete(this.oldest.key);
  }

  delete(key: string): void {
    const item = this.items.get(key);
    if (item === undefined) return;
    this.items.delete(key);
    this.unlink(item);
    this.totalSize -= item.value.size;
  }

  clear(): void {
    this.items.clear();
    this.oldest = this.newest = undefined;
    this.totalSize = 0;
  }

  private append(item: Item<Value>): void {
    item.older = this.newest;
    item.newer = undefined;
    if (this.newest) this.newest.newer = item;
    else this.oldest = item;
    this.newest = item;
  }

  private unlink(item: Item<Value>): void {
    const { older, newer } = item;
    // A dead item in the old generation would keep every newer one alive through each minor collection.
    item.older = item.newer = undefined;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
  }
}
