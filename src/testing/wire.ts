/** The most that one sender puts on the wire before the next has its turn. */
const PACKET_BYTES = 4096;
/** A slow wire has smaller packets, so that none takes longer than this. */
const PACKET_MS = 5;
/** What a sender may hold beyond the bytes in flight: this many, and enough to outlast a late timer. */
const BUFFER_BYTES = 16 * 1024;
const BUFFER_MS = 20;
/** Stands in for the bandwidth-delay product where there is a delay and no limit on bandwidth. */
const UNLIMITED_WINDOW_BYTES = 16 * 1024 * 1024;

export interface Sender {
  /** The size of the next chunk that it wants to send, or 0. */
  readonly nextBytes: number;
  /** Whether more waits behind what it holds. */
  readonly isBackedUp: boolean;
  /** Takes that many bytes off its next chunk. The last of them leaves at `sentAt`. */
  transmit(bytes: number, sentAt: number): void;
}

/** One direction of a link: its delay, and its bandwidth, which the senders take in turns. */
export class Wire {
  delayMs = 0;
  private bytesPerMs = Infinity;
  /** In the order of their turns. */
  private readonly senders = new Set<Sender>();
  /** When the last packet has left. It advances by bytes and not by timers, so a late timer costs no bandwidth. */
  private freeAt = 0;
  /** When the wire ran dry only because a sender had been told to stop reading. */
  private starvedAt = -Infinity;
  private timer: NodeJS.Timeout | undefined;

  get isLimited(): boolean {
    return this.bytesPerMs !== Infinity;
  }

  get isShaped(): boolean {
    return this.isLimited || this.delayMs > 0;
  }

  /** How much a sender may hold before it stops reading. */
  get windowBytes(): number {
    if (this.isLimited) return BUFFER_BYTES + this.bytesPerMs * (2 * this.delayMs + BUFFER_MS);
    return this.delayMs > 0 ? UNLIMITED_WINDOW_BYTES : BUFFER_BYTES;
  }

  /** The senders must join again afterwards. */
  shape(delayMs: number, bytesPerSecond = Infinity): void {
    this.delayMs = delayMs;
    this.bytesPerMs = bytesPerSecond / 1000;
    this.freeAt = performance.now();
    this.senders.clear();
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  /** Gives the sender turns until it has nothing to send. */
  join(sender: Sender): void {
    this.senders.add(sender);
    if (this.timer) return;
    const now = performance.now();
    // Time spent idle earns no burst.
    if (now - this.starvedAt > BUFFER_MS) this.freeAt = Math.max(this.freeAt, now);
    this.schedule();
  }

  private schedule(): void {
    this.timer = setTimeout(() => this.send(), Math.max(1, this.freeAt - performance.now()));
  }

  private send(): void {
    const now = performance.now();
    const packetBytes = Math.min(PACKET_BYTES, Math.ceil(this.bytesPerMs * PACKET_MS));
    let isStarved = false;
    // A sender that is added again comes round again in this loop.
    for (const sender of this.senders) {
      if (this.freeAt > now) break;
      this.senders.delete(sender);
      const bytes = Math.min(sender.nextBytes, packetBytes);
      if (bytes === 0) continue;
      isStarved ||= sender.isBackedUp;
      this.freeAt += bytes / this.bytesPerMs;
      sender.transmit(bytes, this.freeAt);
      if (sender.nextBytes > 0) this.senders.add(sender);
    }
    this.timer = undefined;
    this.starvedAt = isStarved ? now : -Infinity;
    if (this.senders.size > 0) this.schedule();
  }
}
