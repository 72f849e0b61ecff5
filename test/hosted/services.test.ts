import { expect, test, vi } from 'vitest';
import { BLOCKS, isForAService, readPage } from '../docs/blocks';
import { runProgram } from '../docs/programs';
import { rewriteProgram } from '../docs/stand-ins';
import { record } from '../support/observe';
import { COLUMNS, EVERYWHERE } from './features';
import { SERVICES, type Service } from './services';
import { PASSWORD, useServices } from './stage';

const imitate = useServices();
const ROWS = Object.entries(SERVICES);
const SNIPPETS = BLOCKS.filter(isForAService);

const [HEAD, , ...TABLE] = /^\| Service \|.*\n(\|.*\n)+/m
  .exec(readPage('docs/connecting.md'))[0]
  .trim()
  .split('\n')
  .map((line) => line.slice(2, -2).split(' | '));

const snippetFor = (service: Service) => SNIPPETS.find(({ heading }) => heading === service.heading).text;
const optionsFor = (service: Service) => ({ standalone: snippetFor(service).includes('standalone: true') });

test('the page has a row and a snippet for each imitation, and for nothing else', () => {
  expect(HEAD).toEqual(['Service', ...Object.keys(COLUMNS)]);
  expect(TABLE.map(([name]) => name)).toEqual(Object.keys(SERVICES));
  expect(SNIPPETS.map(({ heading }) => heading)).toEqual([
    ...new Set(ROWS.map(([, { heading }]) => heading)),
  ]);
});

test.for(ROWS)('%s: the snippet runs, and the row is true', async ([name, service]) => {
  await using imitation = await imitate(service);
  const { relay } = imitation;
  const snippet = snippetFor(service);
  vi.stubEnv('REDIS_PASSWORD', PASSWORD);
  const [url, scheme] = /(\w+:\/\/)[\w-]+\.example\.com:\d+/.exec(snippet);
  await runProgram(rewriteProgram(snippet, { [url]: scheme + relay.seed }));
  // A lone server needs no option to say so.
  expect(await imitation.open().get('absent')).toBeNull();

  const open = (options?) => imitation.open({ ...optionsFor(service), keyPrefix: `${name}:`, ...options });
  const scene = { redis: open(), relay, open };
  for (const use of Object.values(EVERYWHERE)) await use(scene);
  const found = [name];
  for (const find of Object.values(COLUMNS)) found.push(await find(scene));
  expect(TABLE.find(([row]) => row === name)).toEqual(found);
});

test('on every service a pause of writes closes nothing, and a dead socket is soon replaced', async () => {
  const imitations = await Promise.all(ROWS.map(([, service]) => imitate(service)));
  try {
    const clients = imitations.map(({ open }, i) => open(optionsFor(ROWS[i][1])));
    const writeAll = (options = {}) => Promise.all(clients.map((redis) => redis.with(options).set('k', 'v')));
    await writeAll();
    const downs = clients.map((redis) => record(redis, 'nodeDown'));
    const servers = new Set(imitations.flatMap(({ servers }) => servers));
    await Promise.all(Array.from(servers, (server) => server.call('CLIENT', 'PAUSE', 2000, 'WRITE')));
    await writeAll();
    expect(downs.flat()).toEqual([]);
    for (const { relay } of imitations) relay.silence();
    // Where a pause cannot be ruled out, it takes 12 s.
    await writeAll({ idempotent: true, timeoutMs: 10_000 });
  } finally {
    await Promise.all(imitations.map((imitation) => imitation[Symbol.asyncDispose]()));
  }
});
