import { setImmediate as nextTurn } from 'node:timers/promises';
import { GCProfiler, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const gc: () => void = runInNewContext('gc');

/** Twice, because the memory behind a Buffer is freed after the collection that finds it unused. */
export async function collectGarbage(): Promise<void> {
  gc();
  await nextTurn();
  gc();
}

function bytesInUse(): number {
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Starts watching heap and external memory. The function returned gives the most that they rose by, in bytes. */
export function watchPeak(): () => number {
  const before = bytesInUse();
  const profiler = new GCProfiler();
  profiler.start();
  return () => {
    // Memory in use only falls in a collection, so the peak is just before one, or now.
    const peaks = profiler
      .stop()
      .statistics.map(({ beforeGC: { heapStatistics: heap } }) => heap.usedHeapSize + heap.externalMemory);
    return Math.max(bytesInUse(), ...peaks) - before;
  };
}
