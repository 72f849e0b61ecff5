import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const SAMPLES = fileURLToPath(new URL('sample-calls.ts', import.meta.url));
const { config } = ts.readConfigFile(
  fileURLToPath(new URL('../../tsconfig.json', import.meta.url)),
  ts.sys.readFile,
);
const program = ts.createProgram(
  [SAMPLES],
  ts.convertCompilerOptionsFromJson(config.compilerOptions, '.').options,
);
const checker = program.getTypeChecker();

const exported = (file, name) =>
  checker.tryGetMemberInModuleExports(name, checker.getSymbolAtLocation(program.getSourceFile(file)));
const alternatives = (type) => (type.isUnion() ? type.types : [type]);
const isRest = (tuple, i) => (tuple.target.elementFlags[i] & ts.ElementFlags.Variable) !== 0;

/** The overloads of each method of `Commands`, by its name. */
export function signatures() {
  const file = fileURLToPath(new URL('../../src/commands/signatures/commands.ts', import.meta.url));
  const methods = checker.getDeclaredTypeOfSymbol(exported(file, 'Commands')).getProperties();
  return new Map(methods.map((method) => [method.name, checker.getTypeOfSymbol(method).getCallSignatures()]));
}

/** What each call in one of the lists of sample-calls.ts resolves to. */
export function replyTypes(list) {
  const { elements } = exported(SAMPLES, list).valueDeclaration.initializer.body;
  return elements.map((call) => checker.getAwaitedType(checker.getTypeAtLocation(call)));
}

export const printType = (type) => checker.typeToString(type);

/** No value conforms to `any` or `unknown`, since they would make the check pass for nothing. */
export function conforms(value, type) {
  if (type.isUnion()) return type.types.some((member) => conforms(value, member));
  if (type.isLiteral()) return value === type.value;
  if (value === null || typeof value !== 'object')
    return type.intrinsicName === (value === null ? 'null' : typeof value);
  if (Buffer.isBuffer(value)) return type.symbol?.name === 'Buffer';
  if (!Array.isArray(value)) {
    const field = type.getStringIndexType();
    return field !== undefined && Object.values(value).every((item) => conforms(item, field));
  }
  if (checker.isArrayType(type)) return value.every((item) => conforms(item, type.getNumberIndexType()));
  if (!checker.isTupleType(type) || value.length < type.target.minLength) return false;
  const items = checker.getTypeArguments(type);
  const rest = isRest(type, items.length - 1) ? items.at(-1) : undefined;
  return value.every((item, i) => (items[i] ?? rest) !== undefined && conforms(item, items[i] ?? rest));
}

/** Each kind of argument that a parameter takes. Every list has one item and every count is 1, so they agree. */
function examplesOf(type) {
  if (type.isTypeParameter()) return [{ field: '1' }, new Map([['field', '1']]), ['field', '1']];
  const lists = alternatives(type).filter((member) => checker.isArrayType(member));
  const others = alternatives(type).filter((member) => !lists.includes(member));
  const plain = others.every((member) => member.isStringLiteral()) ? others[0]?.value : '1';
  return [...(plain === undefined ? [] : [plain]), ...lists.map(() => ['1'])];
}

const product = (choices) =>
  choices.reduce(
    (calls, options) => calls.flatMap((call) => options.map((more) => [...call, ...more])),
    [[]],
  );
const oneArgument = (type) => examplesOf(type).map((example) => [example]);

function restOf(type) {
  return alternatives(type).flatMap((form) => {
    if (checker.isArrayType(form)) return oneArgument(form.getNumberIndexType());
    if (!checker.isTupleType(form)) return [['1']];
    const isSpreadGeneric = (i) => form.target.elementFlags[i] & ts.ElementFlags.Variadic;
    return product(
      checker.getTypeArguments(form).map((item, i) => (isSpreadGeneric(i) ? [[]] : oneArgument(item))),
    );
  });
}

/** The only optional parameter is `mset`'s, which the client keeps to itself. */
const isForServer = (parameter) => parameter.valueDeclaration.questionToken === undefined;

/** One list of arguments for each form that a signature allows. */
export function formsOf(signature) {
  return product(
    signature.parameters.filter(isForServer).map((parameter) => {
      const type = checker.getTypeOfSymbol(parameter);
      return parameter.valueDeclaration.dotDotDotToken ? restOf(type) : oneArgument(type);
    }),
  );
}
