import { cpSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/programs.mjs';
import { asTested, ENTRY_POINTS, newProject, run, scratchFolder } from './project';

const repository = scratchFolder();
const project = newProject();

test('installs from a git URL, and builds itself on the way', async () => {
  // The last is a file that comes and goes while the tarball is being built.
  const ignored = /^(\.git|\.servers|node_modules|dist|tsup\.config\.bundled_.*)$/;
  const filter = (path) => !ignored.test(basename(path));
  cpSync(ROOT, repository, { recursive: true, filter });
  const git = (...args) =>
    run(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=test@test', ...args);
  await git('init');
  await git('add', '.');
  await git('commit', '--quiet', '--no-gpg-sign', '--message', 'The working tree');

  await project.install(`git+${pathToFileURL(repository)}`, ...asTested('express-session'));
  await run(project.folder, process.execPath, 'load.mjs', ...ENTRY_POINTS);
  expect(await run(project.folder, join('node_modules', '.bin', 'slotwise'), '--help')).toContain(
    'rebalance',
  );
});
