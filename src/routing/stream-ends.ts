import { keyPositions } from '../commands';
import { ask } from '../connection/ask';
import type { Connection } from '../connection/connection';
import type { Field } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import type { Request } from './request';

/**
 * In `XREAD`, `$` means "after what is there now". Sent again to another node, it would skip whatever came
 * in between. So this asks where each such stream ends, just ahead of the read, and puts that in `fields`.
 */
export function pinStreamEnds(request: Request, connection: Connection, fields: Field[]): void {
  const keys = keyPositions(request.facts, fields);
  for (const at of keys) {
    const idAt = at + keys.length;
    if (String(fields[idAt]) !== '$') continue;
    if (request.asking) ask(connection, ['ASKING']).catch(() => {});
    const note = (entries: Reply): void => {
      const [last = ['0-0']] = Array.isArray(entries) ? entries : [null];
      if (Array.isArray(last) && typeof last[0] === 'string') fields[idAt] = last[0];
    };
    ask(connection, ['XREVRANGE', fields[at] as Field, '+', '-', 'COUNT', 1]).then(note, () => {});
  }
}
