const MODULUS = 2_147_483_647;

/** The minimal standard generator: the same seed gives the same choices. */
export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = (seed % (MODULUS - 1)) + 1;
  }

  below(limit: number): number {
    this.state = (this.state * 48_271) % MODULUS;
    return this.state % limit;
  }

  /** Takes one item out of the array. */
  draw<Item>(items: Item[]): Item {
    return items.splice(this.below(items.length), 1)[0] as Item;
  }
}
