import { createHash } from 'node:crypto';

const MODULUS = 2_147_483_647;

/** The minimal standard generator: the same seed gives the same choices. */
export class Random {
  private state: number;

  /** The seed is hashed, because the generator's first choices for neighbouring seeds are alike. */
  constructor(seed: string) {
    this.state = (createHash('sha1').update(seed).digest().readUInt32BE() % (MODULUS - 1)) + 1;
  }

  below(limit: number): number {
    this.state = (this.state * 48_271) % MODULUS;
    return this.state % limit;
  }

  oneIn(count: number): boolean {
    return this.below(count) === 0;
  }

  pick<const Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)] as Item;
  }

  /** Picks an item, and takes it out of the array. */
  take<Item>(items: Item[]): Item {
    return items.splice(this.below(items.length), 1)[0] as Item;
  }

  /** A name, each as often as its weight. */
  weighted<Name extends string>(weights: Partial<Record<Name, number>>): Name {
    const entries = Object.entries(weights) as [Name, number][];
    return this.pick(entries.flatMap(([name, weight]) => new Array<Name>(weight).fill(name)));
  }
}
