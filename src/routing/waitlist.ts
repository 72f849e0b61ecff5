/**
 * A queue that anyone may leave. A `Set` would do, but finding its first item takes longer with each one
 * that has been deleted, which makes emptying it quadratic.
 */
export class Waitlist<Item> {
  private readonly tickets = new Map<Item, number>();
  private readonly items = new Map<number, Item>();
  private issued = 0;
  private serving = 0;

  get first(): Item | undefined {
    while (this.serving < this.issued && !this.items.has(this.serving)) this.serving++;
    return this.items.get(this.serving);
  }

  add(item: Item): void {
    this.tickets.set(item, this.issued);
    this.items.set(this.issued++, item);
  }

  /** Returns whether it was waiting. */
  delete(item: Item): boolean {
    const ticket = this.tickets.get(item);
    this.tickets.delete(item);
    return ticket !== undefined && this.items.delete(ticket);
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.items.values();
  }
}
