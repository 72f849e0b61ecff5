// Loads the entry points that are named, both ways.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

for (const entry of process.argv.slice(2)) {
  const names = Object.keys(await import(entry));
  assert.notDeepEqual(names, [], entry);
  assert.deepEqual(Object.keys(require(entry)).sort(), names, entry);
}

const loaders = [(entry) => import(entry), require];
for (const load of loaders) {
  const [{ Admin }, { KeyvRedis }] = [await load('slotwise/admin'), await load('slotwise/keyv')];
  for (const loadClass of loaders) {
    const { SlotwiseError, BatchError } = await loadClass('slotwise');
    const isOurs = (error) => error instanceof SlotwiseError && !(error instanceof BatchError);
    assert.throws(() => new Admin([]), isOurs);
    assert.throws(() => new KeyvRedis([]), isOurs);
  }
}
