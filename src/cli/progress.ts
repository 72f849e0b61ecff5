import type { MoveProgress } from '../admin';

const BAR_WIDTH = 24;
const REDRAW_MS = 100;
/** Where there is no terminal to draw on, a line is logged this often. */
const LOG_MS = 5000;

export function describeProgress({ moved, total }: MoveProgress, elapsedMs: number): string {
  const filled = Math.floor((BAR_WIDTH * moved) / total);
  const rate = (1000 * moved) / Math.max(elapsedMs, 1);
  const seconds = Math.ceil((total - moved) / rate);
  const left = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  const bar = '█'.repeat(filled).padEnd(BAR_WIDTH, '░');
  return `${bar} ${moved}/${total} slots, ${rate.toFixed(rate < 10 ? 1 : 0)} a second, ${left} left`;
}

export function startProgress(stream: NodeJS.WriteStream): {
  update(progress: MoveProgress): void;
  end(): void;
} {
  const startedAt = performance.now();
  let shownAt = stream.isTTY ? -Infinity : startedAt;
  const erase = (): void => {
    stream.cursorTo(0);
    stream.clearLine(1);
  };
  return {
    update(progress) {
      const now = performance.now();
      if (now - shownAt < (stream.isTTY ? REDRAW_MS : LOG_MS)) return;
      shownAt = now;
      const line = describeProgress(progress, now - startedAt);
      if (stream.isTTY) erase();
      stream.write(stream.isTTY ? line.slice(0, (stream.columns || 80) - 1) : `${line}\n`);
    },
    end() {
      if (stream.isTTY) erase();
    },
  };
}
