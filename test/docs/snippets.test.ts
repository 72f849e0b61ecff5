import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { ROOT } from '../../scripts/programs.mjs';
import { Cluster } from '../../src';
import { readNodeList } from '../../src/admin/cluster/node-lists';
import { COMMANDS } from '../../src/cli/commands';
import { startCluster, startServer, type TestCluster } from '../../src/testing';
import { LocalNode } from '../../src/testing/local-node';
import { createTemplate, type NodeTemplate } from '../../src/testing/node-template';
import { useCommand } from '../cli/command';
import { BLOCKS, type Block, isForAService, isProgram } from './blocks';
import { runProgram } from './programs';
import { isTestServer, rewriteArguments, rewriteProgram, type StandIns } from './stand-ins';

const { folder, run } = useCommand();
const { scripts } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

// Loading these holds the event loop for long enough to upset a block that runs meanwhile.
for (const name of ['bullmq', 'express']) createRequire(import.meta.url)(name);

// A library that is handed a client it does not recognise dials its own default, which no text shows.
const { connect } = Socket.prototype;
vi.spyOn(Socket.prototype, 'connect').mockImplementation(function (...args) {
  const [target] = args.flat();
  if (!isTestServer(target)) throw new Error(`A block dialled ${target.host}:${target.port}.`);
  return connect.apply(this, args);
});

async function runShellLine(line: string, standIns: StandIns): Promise<void> {
  const [command, redirect] = line.replace(/#.*/, '').split(' > ');
  const words = command
    .trim()
    .replace(/^(\w+=\S+ )+|^npx /, '')
    .split(/ +/);
  const [program, verb, ...rest] = words;
  if (program === 'slotwise') {
    const asks = COMMANDS[verb].flags.includes('yes');
    const ran = await run(verb, ...rewriteArguments(rest, standIns), ...(asks ? ['--yes'] : []));
    expect(ran.status, `${line}\n${ran.stderr}${ran.stdout}`).toBe(0);
    if (redirect) writeFileSync(rewriteArguments([redirect.trim()], standIns)[0], ran.stdout);
  }
  // The rest would run this suite or a benchmark, or install the package as test/package does.
  else if (program === 'tsx') expect(existsSync(join(ROOT, verb)), line).toBe(true);
  else if (program === 'npm' && verb === 'run') expect(Object.keys(scripts), line).toContain(rest[0]);
  else expect(words.join(' '), line).toMatch(/^$|^npm (test|pack|install)\b/);
}

const linesOf = ({ text }: Block) => text.trimEnd().split('\n');

/** One test for each block, in the order of the pages. */
function eachBlock(isOnPage: (page: string) => boolean, check: (block: Block) => Promise<void>): void {
  for (const block of BLOCKS.filter(({ page, language }) => isOnPage(page) && language !== 'text'))
    if (!isForAService(block)) test(`${block.page}:${block.line}`, { concurrent: false }, () => check(block));
}

describe.concurrent('the runbook, from top to bottom on one set of servers', () => {
  const HOSTS = ['0.1', '0.2', '0.3', '0.4', '0.5', '0.6', '0.7', '1.1', '1.2', '1.3'];
  const nodes = new Map<string, LocalNode>();
  const standIns: StandIns = { 'backup.json': join(folder, 'backup.json') };
  let template: NodeTemplate;

  beforeAll(async () => {
    template = await createTemplate({}, true);
    for (const host of HOSTS) nodes.set(`10.0.${host}:6379`, await LocalNode.launch(template));
    for (const [name, { address }] of nodes) standIns[name] = address;
  });
  afterAll(async () => {
    await template.workspace.close();
    await Promise.all(Array.from(nodes.values(), (node) => node.kill()));
  });

  /** The page says when a node dies, and when the others have noticed. */
  async function stage(line: string): Promise<void> {
    const [, name, noticed] = /^# (\S+) is dead(.* as failing)?/.exec(line) ?? [];
    if (!name) return;
    const { id } = nodes.get(name);
    await nodes.get(name).kill();
    const flags = async () =>
      String((await readNodeList(nodes.get('10.0.0.1:6379').adminNode)).entry(id).flags);
    if (noticed) await expect.poll(flags, { timeout: 30_000 }).toContain('fail');
  }

  eachBlock(
    (page) => page === 'docs/admin.md',
    async (block) => {
      if (isProgram(block)) return runProgram(rewriteProgram(block.text, standIns));
      for (const line of linesOf(block)) {
        await stage(line);
        await runShellLine(line, standIns);
      }
    },
  );
});

describe.concurrent('the page whose blocks start their own clusters', () => {
  eachBlock(
    (page) => page === 'docs/testing.md',
    (block) => runProgram(rewriteProgram(block.text, {})),
  );
});

describe.concurrent('the other pages, each block on an empty cluster', () => {
  let plain: TestCluster;
  let secured: TestCluster;
  let single: Awaited<ReturnType<typeof startServer>>;
  let standIns: StandIns;

  beforeAll(async () => {
    [single, plain, secured] = await Promise.all([
      startServer(),
      startCluster({ nodeTimeoutMs: 15_000 }),
      startCluster({
        primaries: 1,
        tls: true,
        password: 'other',
        config: { user: 'app on >s3cret ~* +@all' },
      }),
    ]);
    const [{ address, port }] = plain.nodes;
    standIns = {
      '127.0.0.1:7000': address,
      'redis://127.0.0.1:7000': plain.url,
      'redis://127.0.0.1:6379': single.url,
      "{ host: '127.0.0.1', port: 7000 }": `{ host: '127.0.0.1', port: ${port} }`,
      // This port is one that the servers announced.
      "{ host: '127.0.0.1', port }": "{ host: '127.0.0.1', port }",
      'rediss://app@cache.example.com:6379': `rediss://app@${secured.seeds[0]}`,
      '/run/secrets/ca.pem': join(folder, 'ca.pem'),
      '/run/secrets/token': join(folder, 'token'),
    };
    writeFileSync(join(folder, 'ca.pem'), secured.tls.ca);
    writeFileSync(join(folder, 'token'), 's3cret\n');
  });
  afterAll(() => Promise.all([single?.stop(), plain?.stop(), secured?.stop()]));

  eachBlock(
    (page) => page !== 'docs/admin.md' && page !== 'docs/testing.md',
    async (block) => {
      await using redis = new Cluster(plain.url);
      await redis.flushall();
      if (isProgram(block)) await runProgram(rewriteProgram(block.text, standIns), redis);
      else for (const line of linesOf(block)) await runShellLine(line, standIns);
    },
  );
});

test('a result that a comment shows wrongly fails its block', async () => {
  await expect(runProgram("String(1 + 1); // '3', it says")).rejects.toThrow(/expected '2'/);
});

test.each([
  "'redis://db'",
  "'10.1.1.1'",
  "'localhost'",
  "'db:7001'",
  "'[::1]:99'",
  "{ host: 'db', port: 99 }",
  "'127.0.0.1:70001'",
])('%s has no stand-in, so its block is refused before it runs', (seed) => {
  const standIns = { '127.0.0.1:7000': 'ours' };
  expect(() => rewriteProgram(`dial('127.0.0.1:7000', ${seed})`, standIns)).toThrow(/no stand-in/);
  expect(() => rewriteArguments(['127.0.0.1:7000', seed], standIns)).toThrow(/no stand-in/);
});
