import type { Miss } from './miss';
import type { Read } from './read';

/** The misses whose keys have not changed since they were issued. Only these may be shared, or stored. */
export class PendingMisses {
  /** A miss is under its first key by the name of its read, and under any others as itself. */
  private readonly byKey = new Map<string, Map<string | Miss, Miss>>();

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  find({ keys, name }: Read): Miss | undefined {
    return this.byKey.get(keys[0] as string)?.get(name);
  }

  /** It takes the place of any other for the same read. */
  add(miss: Miss): void {
    const { read } = miss;
    const earlier = this.find(read);
    if (earlier) this.remove(earlier);
    read.keys.forEach((key, i) => {
      const misses = this.byKey.get(key) ?? new Map<string | Miss, Miss>();
      this.byKey.set(key, misses.set(i === 0 ? read.name : miss, miss));
    });
  }

  /** Returns whether it was still here. */
  remove(miss: Miss): boolean {
    const { read } = miss;
    if (this.find(read) !== miss) return false;
    read.keys.forEach((key, i) => {
      const misses = this.byKey.get(key);
      misses?.delete(i === 0 ? read.name : miss);
      if (misses?.size === 0) this.byKey.delete(key);
    });
    return true;
  }

  invalidate(key: string): void {
    const misses = this.byKey.get(key);
    if (misses) for (const miss of misses.values()) this.remove(miss);
  }

  clear(): void {
    this.byKey.clear();
  }
}
