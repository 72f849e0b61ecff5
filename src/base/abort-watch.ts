/** One listener serves all the items that share a signal, and goes when the last of them does. */
export class AbortWatch<T> {
  private readonly items = new Map<AbortSignal, Set<T>>();

  constructor(private readonly abort: (item: T) => void) {}

  add(signal: AbortSignal, item: T): void {
    const items = this.items.get(signal);
    if (items) items.add(item);
    else {
      this.items.set(signal, new Set([item]));
      signal.addEventListener('abort', this.onAbort);
    }
  }

  remove(signal: AbortSignal, item: T): void {
    const items = this.items.get(signal);
    if (!items?.delete(item) || items.size > 0) return;
    this.items.delete(signal);
    signal.removeEventListener('abort', this.onAbort);
  }

  private readonly onAbort = (event: Event): void => {
    for (const item of this.items.get(event.target as AbortSignal) ?? []) this.abort(item);
  };
}
