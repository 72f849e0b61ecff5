// How long each client takes to load, in a new process each time.
import { execFileSync } from 'node:child_process';
import { median } from './figures';
import { table } from './table';

const PACKAGES = ['slotwise', 'slotwise/ioredis', 'ioredis', 'redis', '@valkey/valkey-glide'];
const WAYS = ['import', 'require'] as const;
const ROUNDS = 11;

type Way = (typeof WAYS)[number];
type Sample = [elapsedMs: number, cpuMs: number];

function measure(name: string, way: Way): Sample {
  const output = execFileSync(process.execPath, [`${import.meta.dirname}/startup-probe.mjs`, way, name]);
  return JSON.parse(String(output));
}

const cases = PACKAGES.map((name) => ({
  name,
  samples: { import: [] as Sample[], require: [] as Sample[] },
}));
// Taking turns spreads the machine's other work evenly.
for (let round = 0; round < ROUNDS; round++)
  for (const { name, samples } of cases) for (const way of WAYS) samples[way].push(measure(name, way));

const medians = (samples: Sample[]): string[] =>
  ([0, 1] as const).map((field) => median(samples.map((sample) => sample[field])).toFixed(0));

console.log(`Node ${process.versions.node}, median of ${ROUNDS} processes\n`);
console.log(
  table(
    ['Package', ...WAYS.flatMap((way) => [`${way}, ms`, 'CPU, ms'])],
    cases.map(({ name, samples }) => [name, ...WAYS.flatMap((way) => medians(samples[way]))]),
  ),
);
