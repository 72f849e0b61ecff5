/**
 * A queue that anyone may leave. A `Set` would do, but finding its first item takes longer with each one
 * that has been deleted, which makes emptying it quadratic.
 */
export class Waitlist<Item> {
  private readonly positions = new Map<Item, number>();
  private readonly items = new Map<number, Item>();
  private tail = 0;
  private head = 0;

  get first(): Item | undefined {
    while (this.head < this.tail && !this.items.has(this.head)) this.head++;
    return this.items.get(this.head);
  }

  add(item: Item): void {
    this.positions.set(item, this.tail);
    this.items.set(this.tail++, item);
  }

  /** Returns whether it was waiting. */
  delete(item: Item): boolean {
    const position = this.positions.get(item);
    this.positions.delete(item);
    return position !== undefined && this.items.delete(position);
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.items.values();
  }
}
