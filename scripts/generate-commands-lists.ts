import { fieldsOf, itemsOf } from '../src/commands/command-info';
import type { ListSpec } from '../src/commands/row';
import type { Reply } from '../src/protocol/reader';

/** One node of the argument tree in `COMMAND DOCS`. */
interface Parameter {
  name: string;
  type: string;
  token: string | undefined;
  flags: string[];
  children: Parameter[];
}

/** How far a walk has come, or what it has passed that has no fixed length. */
type Place = Pick<ListSpec, 'at' | 'after'>;

/** Finds the lists among a command's documented arguments, the first of which is at index `first`. */
export function listsOf(documentedArguments: Reply | undefined, first: number): ListSpec[] {
  return listsIn(itemsOf(documentedArguments).map(parseParameter), { at: first }, 0);
}

function parseParameter(reply: Reply): Parameter {
  const fields = fieldsOf(reply);
  return {
    name: String(fields.get('name')),
    type: String(fields.get('type')),
    token: fields.has('token') ? String(fields.get('token')).toUpperCase() : undefined,
    flags: itemsOf(fields.get('flags')).map(String),
    children: itemsOf(fields.get('arguments')).map(parseParameter),
  };
}

function listsIn(sequence: Parameter[], start: Place, outerTail: number): ListSpec[] {
  const lists: ListSpec[] = [];
  let place = start;
  for (const [index, parameter] of sequence.entries()) {
    const { type, token, flags, children } = parameter;
    const inside: Place = token === undefined ? place : { at: 0, after: token };
    const tail = outerTail + totalWidth(sequence.slice(index + 1));
    const isList = flags.includes('multiple');

    if (isList && !flags.includes('multiple_token')) {
      const pairs = type === 'block' && children.length === 2 && children[1]?.name === 'value';
      lists.push({ ...inside, ...(!Number.isNaN(tail) && { tail }), ...(pairs && { pairs }) });
    } else if (!isList) {
      const branches = type === 'oneof' ? children.map((child) => [child]) : [children];
      for (const branch of branches) lists.push(...listsIn(branch, inside, tail));
    }

    const length = widthOf(parameter);
    if (isList && type === 'key') place = { at: 'keys' };
    else if (typeof place.at === 'number' && !Number.isNaN(length))
      place = { ...place, at: place.at + length };
    else place = { at: 'options' };
  }
  return lists;
}

/** How many arguments a parameter takes up, or `NaN` if that varies. */
function widthOf({ type, token, flags, children }: Parameter): number {
  if (flags.includes('optional') || flags.includes('multiple')) return Number.NaN;
  const own = token === undefined ? 0 : 1;
  if (type === 'pure-token') return 1;
  if (type === 'block') return own + totalWidth(children);
  if (type !== 'oneof') return own + 1;
  const [width = Number.NaN, ...others] = children.map(widthOf);
  return others.every((other) => other === width) ? own + width : Number.NaN;
}

function totalWidth(sequence: Parameter[]): number {
  return sequence.reduce((sum, parameter) => sum + widthOf(parameter), 0);
}
