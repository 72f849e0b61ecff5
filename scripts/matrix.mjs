// Runs the tests on each server that is named, or on all of them.
import { packageProgram, run, stop } from './programs.mjs';
import { condaServer, SERVERS } from './servers.mjs';

const USAGE = `Usage: npm run test:matrix -- [SERVER...] [test/PATH...] [--project=server*|once]\nServers: ${Object.keys(SERVERS).join(', ')}`;

const args = process.argv.slice(2);
const forVitest = args.filter((arg) => arg.startsWith('test/') || arg.startsWith('--project='));
const named = args.filter((arg) => !forVitest.includes(arg));
const unknown = named.find((name) => !Object.hasOwn(SERVERS, name));
if (unknown !== undefined) stop(`There is no server named ${JSON.stringify(unknown)}.\n${USAGE}`);

// All are installed first, so that a missing one is known before minutes of tests.
const servers = (named.length > 0 ? named : Object.keys(SERVERS)).map((name) => ({
  name,
  program:
    condaServer(name) ??
    stop(
      `${name} could not be installed. It comes from conda-forge, by way of micromamba or conda on the PATH.`,
    ),
}));

const results = servers.map(({ name, program }, index) => {
  console.log(`\nTesting on ${name}.`);
  const projects = index === 0 ? [] : ['--project', 'server*'];
  const status = run(packageProgram('vitest'), ['run', ...projects, ...forVitest], {
    SLOTWISE_SERVER: program,
  });
  return { name, passed: status === 0 };
});

for (const { name, passed } of results) console.log(`${name}: ${passed ? 'passed' : 'FAILED'}`);
if (!results.every(({ passed }) => passed)) process.exitCode = 1;
