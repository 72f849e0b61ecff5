import { defineConfig } from 'tsup';

const libraries = {
  index: 'src/index.ts',
  admin: 'src/admin/index.ts',
  testing: 'src/testing/index.ts',
  ioredis: 'src/adapters/ioredis/index.ts',
};

export default defineConfig({
  entry: { ...libraries, cli: 'src/cli/main.ts' },
  format: ['esm', 'cjs'],
  target: 'node20',
  // Entry points share chunks, so an error from one is an instance of the class from another.
  splitting: true,
  dts: { entry: libraries },
  clean: true,
});
