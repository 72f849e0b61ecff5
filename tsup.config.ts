import { defineConfig } from 'tsup';
import manifest from './package.json';
import { importBuiltins, keepLicences } from './scripts/bundled-packages';

const libraries = {
  index: 'src/index.ts',
  admin: 'src/admin/index.ts',
  testing: 'src/testing/index.ts',
  ioredis: 'src/adapters/ioredis/index.ts',
  keyv: 'src/adapters/keyv.ts',
  'connect-redis': 'src/adapters/connect-redis.ts',
};

export default defineConfig({
  entry: { ...libraries, cli: 'src/cli/main.ts' },
  format: ['esm', 'cjs'],
  target: 'node20',
  // Entry points share chunks, so an error from one is an instance of the class from another.
  splitting: true,
  // With this, Rollup makes the CommonJS chunks. Without it Sucrase does, and turns each `?.` and `??` into a slow call.
  treeshake: true,
  // What src imports is built in: that loads faster, and leaves no `require` to break a service that is
  // bundled as ESM. `dependencies` lists it all the same, so that a service's audit sees it.
  noExternal: Object.keys(manifest.dependencies),
  esbuildPlugins: [importBuiltins, keepLicences],
  // Names and lines stay, for stack traces.
  minifySyntax: true,
  removeNodeProtocol: false,
  // `npm run typecheck` checks the types. Here they are only written out.
  dts: { entry: libraries, compilerOptions: { noCheck: true } },
  clean: true,
});
