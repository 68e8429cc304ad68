/** The builder's method for an op, derived from the op's definition: its type here, and its code. */
import { GraphBuilder, type Operand } from './builder.js';
import type { GivenAttributes, OpDefinition } from './definition.js';
import { fail, quote } from './errors.js';
import { type OpClass, Value } from './graph.js';
import { defaultOutputCount } from './signature.js';
import { Tensor } from './tensor.js';

/** Any leading run of the inputs that has all required ones. A variadic input is one array. */
type Operands<Ports> = Ports extends readonly [infer Port, ...infer Rest]
  ? Port extends `...${string}`
    ? [readonly Operand[]]
    : Port extends `${string}?:${string}`
      ? [] | [Operand | undefined, ...Operands<Rest>]
      : [Operand, ...Operands<Rest>]
  : [];

type Options<D extends OpDefinition> = GivenAttributes<D> & { /** The node's name. */ readonly name?: string };
type Arguments<D extends OpDefinition> =
  [...Operands<D['inputs']>, Options<D>] | (object extends GivenAttributes<D> ? Operands<D['inputs']> : never);

type OptionalPort = `${string}?:${string}`;
type Returned<Ports extends readonly string[]> = Ports[0] extends `...${string}`
  ? Value[]
  : Ports extends readonly [infer First, ...OptionalPort[]]
    ? First extends OptionalPort
      ? Value[]
      : Value
    : Value[];

/** Inputs in order, then attributes. It gives one value, unless the op has several outputs of equal standing. */
export type OpMethod<C extends { definition: OpDefinition }> = (
  ...operands: Arguments<C['definition']>
) => Returned<C['definition']['outputs']>;

type LowerHead<Name extends string> = Name extends Uppercase<Name> ? Lowercase<Name> : Uncapitalize<Name>;
type MethodName<D extends OpDefinition> = D extends { method: infer Name } ? Name & string : LowerHead<D['type']>;

/** The builder methods of a list of op classes, to be merged into `OpMethods`. */
export type MethodsOf<Classes extends readonly { definition: OpDefinition }[]> = {
  [C in Classes[number] as MethodName<C['definition']>]: OpMethod<C>;
};

/** `MatMul` becomes `matMul`, and `LSTM` becomes `lstm`. */
export function methodName({ type, method }: OpDefinition): string | false {
  return method ?? (type === type.toUpperCase() ? type.toLowerCase() : type[0].toLowerCase() + type.slice(1));
}

const isOptions = (last: unknown): last is { name?: string } =>
  typeof last === 'object' &&
  last !== null &&
  !(Array.isArray(last) || ArrayBuffer.isView(last) || last instanceof Value || last instanceof Tensor);

/** Gives every builder some methods, whose types their caller has merged into `OpMethods`. */
export function installMethods(
  methods: Readonly<Record<string, (this: GraphBuilder, ...operands: never[]) => unknown>>,
): void {
  for (const [name, value] of Object.entries(methods)) {
    if (name in GraphBuilder.prototype) fail('NAME_CLASH', `the builder already has a method ${quote(name)}.`);
    Object.defineProperty(GraphBuilder.prototype, name, { value, writable: true, configurable: true });
  }
}

export function removeMethod(name: string): void {
  Reflect.deleteProperty(GraphBuilder.prototype, name);
}

export function installOpMethod(opClass: OpClass): void {
  const { definition } = opClass;
  const name = methodName(definition);
  if (name === false) return;
  const isVariadic = definition.inputs.at(-1)?.startsWith('...');
  const isSingle = defaultOutputCount(definition) === 1;
  function method(this: GraphBuilder, ...given: unknown[]): Value | readonly Value[] {
    const last = given.at(-1);
    const { name: nodeName, ...attributes } = isOptions(last) ? last : {};
    const operands = (isOptions(last) ? given.slice(0, -1) : given) as Operand[];
    const op = new opClass(attributes as never);
    if (nodeName) op.name = this.scopedName(nodeName);
    const outputs = this.append(
      op,
      isVariadic ? [...operands.slice(0, -1), ...([operands.at(-1)].flat() as Operand[])] : operands,
    );
    return isSingle ? outputs[0] : outputs;
  }
  installMethods({ [name]: method });
}
