import { join } from 'node:path';
import { canRun, ROOT, stop, succeeds } from './programs.mjs';

/** The servers that slotwise is tested on: each one's folder under .servers, and its conda-forge package. */
export const SERVERS = {
  'redis-6.2': 'redis-server=6.2',
  'redis-7.2': 'redis-server=7.2',
  'redis-8.8': 'redis-server=8.8',
  'valkey-9.1': 'valkey-server=9.1',
};

const DEFAULT_SERVER = 'redis-8.8';

const folderOf = (name) => join(ROOT, '.servers', name);
const programOf = (name) => join(folderOf(name), 'bin', SERVERS[name].split('=')[0]);

/** The server that the user chose, or else the default one if it has been installed. */
export function installedServer() {
  return process.env.SLOTWISE_SERVER || [programOf(DEFAULT_SERVER)].find(canRun);
}

/** The program of one of `SERVERS`, installed if need be; `undefined` if conda-forge cannot supply it. */
export function condaServer(name) {
  return condaProgram(name, SERVERS[name], programOf(name));
}

/** Node of this major version, likewise. */
export function condaNode(major) {
  const name = `node-${major}`;
  return condaProgram(name, `nodejs=${major}`, join(folderOf(name), 'bin', 'node'));
}

function condaProgram(name, spec, program) {
  if (canRun(program)) return program;
  for (const installer of ['micromamba', 'conda'].filter(canRun)) {
    console.error(`Installing ${spec} from conda-forge into .servers/${name} with ${installer}.`);
    const args = ['create', '--yes', '--quiet', '--prefix', folderOf(name), '--override-channels'];
    if (succeeds(installer, [...args, '--channel', 'conda-forge', spec]) && canRun(program)) return program;
  }
  return undefined;
}

function systemServer() {
  const program = ['redis-server', 'valkey-server'].find(canRun);
  if (program) console.error(`Using the ${program} on the PATH.`);
  return program;
}

function debianServer() {
  if (process.getuid?.() !== 0 || !canRun('apt-get')) return undefined;
  console.error("Installing Debian's redis-server package with apt-get.");
  // One unreachable source fails the update, though the others may well have the package.
  succeeds('apt-get', ['update', '-qq']);
  succeeds('apt-get', ['install', '-y', '-qq', '--no-install-recommends', 'redis-server'], {
    DEBIAN_FRONTEND: 'noninteractive',
  });
  return systemServer();
}

function installCommand() {
  if (process.platform === 'darwin') return 'brew install redis';
  if (canRun('dnf')) return 'sudo dnf install valkey';
  if (canRun('apk')) return 'sudo apk add redis';
  if (canRun('pacman')) return 'sudo pacman -S valkey';
  return 'sudo apt-get install redis-server';
}

/** A server for the tests, the demo and the benchmarks, by whatever means this machine has. */
export function ensureServer() {
  return (
    installedServer() ??
    condaServer(DEFAULT_SERVER) ??
    systemServer() ??
    debianServer() ??
    stop(
      `No Redis server was found, and none could be installed. Run this, then try again:\n\n  ${installCommand()}\n`,
    )
  );
}
