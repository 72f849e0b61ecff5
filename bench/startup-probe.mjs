// Loads one package and prints the elapsed and CPU milliseconds. It is plain JavaScript, so no loader takes part.
import { createRequire } from 'node:module';

const [way, name] = process.argv.slice(2);
const load = way === 'require' ? createRequire(import.meta.url) : (specifier) => import(specifier);

const cpuBefore = process.cpuUsage();
const start = process.hrtime.bigint();
await load(name);
const elapsedMs = Number(process.hrtime.bigint() - start) / 1e6;
const { user, system } = process.cpuUsage(cpuBefore);
console.log(JSON.stringify([elapsedMs, (user + system) / 1000]));
