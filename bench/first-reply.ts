// Loads one client, connects, reads one key and prints its value.
import { writeSync } from 'node:fs';
import { type ClientName, openClient } from './clients';

const [name, key = '', ...seeds] = process.argv.slice(2);
const client = await openClient(name as ClientName, seeds);
writeSync(1, String(await client.get(key)));
// The process's end is what is timed, so no orderly shutdown may follow the reply.
process.kill(process.pid, 'SIGKILL');
