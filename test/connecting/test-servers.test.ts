import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startCluster, startServer } from '../../src/testing';
import { failureOf } from '../support/observe';

test.for([
  [{ tls: 'yes' }, /true, false or an object/],
  [{ tls: { names: [] } }, /one or more/],
  [{ tls: { names: ['a,URI:b'] } }, /host names or addresses/],
  [{ tls: { mutual: true } }, /clientCertificates/],
  [{ tls: true, proxy: true }, /do not go together/],
  [{ config: { 'tls-port': 1 } }, /use the tls option/],
] as const)('startCluster refuses %j', async ([options, message]) => {
  const error = await failureOf(startCluster(options as never));
  expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) });
});

test('a TLS server has no plain port, and leaves no key behind', async () => {
  await using server = await startServer({ tls: true });
  expect(await server.call('CONFIG', 'GET', 'port')).toEqual(['port', '0']);
  const [, keyFile] = (await server.call('CONFIG', 'GET', 'tls-key-file')) as [string, string];
  expect(existsSync(keyFile)).toBe(true);
  await server.stop();
  expect(existsSync(keyFile)).toBe(false);
});
