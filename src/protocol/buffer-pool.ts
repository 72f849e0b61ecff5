// Filling fresh memory costs about ten times as much as filling used memory, so large pieces are used again.

export const SHORTEST_RECYCLED = 16 * 1024;
const MOST_FREE = 64;

/** Held weakly, so that a burst of large values leaves nothing behind. */
const free: WeakRef<ArrayBufferLike>[] = [];
const borrowed = new WeakSet<ArrayBufferLike>();

/** Bytes with any contents, which are the caller's until it recycles them. It need not. */
export function borrow(length: number): Buffer {
  const memory = takeFree(length) ?? Buffer.allocUnsafeSlow(length).buffer;
  borrowed.add(memory);
  return Buffer.from(memory, 0, length);
}

/** The caller's word that nothing will read these again. Bytes that were not borrowed are left alone. */
export function recycle({ buffer }: Buffer): void {
  if (borrowed.delete(buffer) && free.push(new WeakRef(buffer)) > MOST_FREE) free.shift();
}

/** Gives up borrowed bytes for good, so that they can be handed to the user. */
export function giveAway(bytes: Buffer): Buffer {
  borrowed.delete(bytes.buffer);
  return bytes;
}

function takeFree(length: number): ArrayBufferLike | undefined {
  const at = free.findLastIndex((memory) => {
    const size = memory.deref()?.byteLength ?? 0;
    return size >= length && size <= 1.5 * length;
  });
  return at === -1 ? undefined : free.splice(at, 1)[0]?.deref();
}
