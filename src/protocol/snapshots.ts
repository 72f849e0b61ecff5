/** From this length, fresh memory costs about ten times as much as the copying, so a snapshot's is used again. */
export const SHORTEST_RECYCLED = 16 * 1024;
const MOST_SPARES = 64;

/** Held weakly, so that a burst of large values leaves nothing behind. */
const spares: WeakRef<ArrayBufferLike>[] = [];
const inUse = new WeakSet<Buffer>();

/** A copy of the caller's bytes, which the caller may then change. */
export function snapshot(bytes: Uint8Array): Buffer {
  const { length } = bytes;
  if (length < SHORTEST_RECYCLED) return Buffer.from(bytes);
  const copy = Buffer.from(takeSpare(length) ?? Buffer.allocUnsafeSlow(length).buffer, 0, length);
  copy.set(bytes);
  inUse.add(copy);
  return copy;
}

/** The caller's word that nothing will read this again. Anything but a large snapshot is left alone. */
export function recycle(copy: Buffer): void {
  if (inUse.delete(copy) && spares.push(new WeakRef(copy.buffer)) > MOST_SPARES) spares.shift();
}

function takeSpare(length: number): ArrayBufferLike | undefined {
  const at = spares.findLastIndex((spare) => {
    const size = spare.deref()?.byteLength ?? 0;
    return size >= length && size <= 2 * length;
  });
  return at === -1 ? undefined : spares.splice(at, 1)[0]?.deref();
}
