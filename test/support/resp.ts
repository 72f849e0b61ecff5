/** A status reply, such as `+OK`. */
export class Status {
  constructor(readonly text: string) {}
}

export type Resp = string | Buffer | number | bigint | null | Status | Error | Resp[];

/** A reply as a server writes it. It shares no code with the client, so that each checks the other. */
export function toResp(reply: Resp): Buffer {
  if (reply === null) return Buffer.from('$-1\r\n');
  if (reply instanceof Status) return Buffer.from(`+${reply.text}\r\n`);
  if (reply instanceof Error) return Buffer.from(`-${reply.message}\r\n`);
  if (Array.isArray(reply)) return Buffer.concat([Buffer.from(`*${reply.length}\r\n`), ...reply.map(toResp)]);
  if (typeof reply === 'number' || typeof reply === 'bigint') return Buffer.from(`:${reply}\r\n`);
  const bytes = Buffer.from(reply);
  return Buffer.concat([Buffer.from(`$${bytes.length}\r\n`), bytes, Buffer.from('\r\n')]);
}
