import { defineConfig } from 'tsup';

export default defineConfig({
  entry: { index: 'src/index.ts', testing: 'src/testing/index.ts', ioredis: 'src/adapters/ioredis/index.ts' },
  format: ['esm', 'cjs'],
  target: 'node20',
  // Entry points share chunks, so an error from one is an instance of the class from another.
  splitting: true,
  dts: true,
  clean: true,
});
