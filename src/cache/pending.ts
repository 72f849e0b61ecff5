import type { Miss } from './miss';
import type { Read } from './read';

/** A miss is under its first key by the name of its read, and under any others as itself. */
type Misses = Map<string | Miss, Miss>;

/** The misses whose keys have not changed since they were issued. Only these may be shared, or stored. */
export class PendingMisses {
  /** Most keys have one miss, of that key alone, which needs no map. */
  private readonly byKey = new Map<string, Miss | Misses>();

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  find({ keys, name }: Read): Miss | undefined {
    const found = this.byKey.get(keys[0] as string);
    if (found instanceof Map) return found.get(name);
    return found?.read.name === name ? found : undefined;
  }

  /** It takes the place of `earlier`, which is what `find` gives for its read. */
  add(miss: Miss, earlier: Miss | undefined): void {
    const { keys, name } = miss.read;
    if (earlier) this.remove(earlier);
    for (let i = 0; i < keys.length; i++) {
      const key = keys[i] as string;
      const found = this.byKey.get(key);
      if (found === undefined && keys.length === 1) this.byKey.set(key, miss);
      else this.byKey.set(key, asMap(found).set(i === 0 ? name : miss, miss));
    }
  }

  /** Returns whether it was still here. */
  remove(miss: Miss): boolean {
    const { keys, name } = miss.read;
    if (this.byKey.get(keys[0] as string) === miss) return this.byKey.delete(keys[0] as string);
    if (this.find(miss.read) !== miss) return false;
    keys.forEach((key, i) => {
      const misses = this.byKey.get(key) as Misses | undefined;
      misses?.delete(i === 0 ? name : miss);
      if (misses?.size === 0) this.byKey.delete(key);
    });
    return true;
  }

  invalidate(key: string): void {
    const found = this.byKey.get(key);
    if (found) for (const miss of asMap(found).values()) this.remove(miss);
  }

  clear(): void {
    this.byKey.clear();
  }
}

function asMap(found: Miss | Misses | undefined): Misses {
  return found instanceof Map ? found : new Map(found && [[found.read.name, found]]);
}
