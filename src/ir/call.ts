/** Models as parts: the builder's method that adds a copy of a model's nodes, and its weights once. */
import { type GraphBuilder, keepRank, type Operand } from './builder.js';
import { blaming, fail, listLines, quote, suggest } from './errors.js';
import { Value } from './graph.js';
import { Model } from './model.js';
import { checkKeys, entriesIn } from './options.js';
import { Tensor } from './tensor.js';
import { sameData } from './tensor-tools.js';
import { formatType, type ValueType } from './value-type.js';

declare module './builder.js' {
  interface OpMethods {
    /**
     * Applies a model, loaded or built, to values of this builder, and gives its outputs. Its weights are named
     * `scope/weight`. Calls under one scope share them.
     */
    call<In, Out>(
      model: Model<In, Out>,
      inputs: { readonly [Name in keyof In]: Operand },
      options?: { readonly scope?: string },
    ): { [Name in keyof Out]: Value };
  }
}

type AnyModel = Model<unknown, unknown>;

/** PyTorch's exporter starts names with a slash. */
const under = (prefix: string, name: string): string => (prefix ? prefix + name.replace(/^\//, '') : name);

function mayFit(given: ValueType, wanted: ValueType): boolean {
  if (given.kind === 'unknown' || wanted.kind === 'unknown') return true;
  if (given.kind !== 'tensor' || wanted.kind !== 'tensor') return given.kind === wanted.kind;
  if (given.dtype !== wanted.dtype) return false;
  if (!given.shape || !wanted.shape) return true;
  const { shape } = given;
  const clashes = (dim: unknown, axis: number) =>
    typeof dim === 'number' && typeof shape[axis] === 'number' && dim !== shape[axis];
  return shape.length === wanted.shape.length && !wanted.shape.some(clashes);
}

/** What stands in for each input, and for each constant that a feed may override and does. */
function bindInputs(b: GraphBuilder, { graph }: AnyModel, given: ReadonlyMap<string, Operand>): Map<Value, Value> {
  const ports = [...graph.inputs, ...graph.constants.filter((value) => value.overridable)];
  const byName = new Map(ports.map((value) => [value.name, value]));
  const bound = new Map<Value, Value>();
  for (const [name, operand] of given) {
    const port =
      byName.get(name) ?? fail('UNKNOWN_NAME', `it has no input ${quote(name)}. ${suggest(name, byName.keys())}`);
    const isPlain = !(operand instanceof Value || operand instanceof Tensor);
    const value = operand instanceof Value ? operand : b.constant(operand, isPlain ? port.dtype : undefined);
    if (!mayFit(value.type, port.overridable ?? port.type)) {
      const isShape = value.type.kind === 'tensor' && port.type.kind === 'tensor' && value.dtype === port.dtype;
      const wanted = formatType(port.overridable ?? port.type);
      fail(isShape ? 'SHAPE_MISMATCH' : 'TYPE_MISMATCH', `the input ${quote(name)} takes ${wanted}, not ${value}.`);
    }
    bound.set(port, value);
  }
  const lacking = graph.inputs.filter((input) => !bound.has(input));
  if (lacking.length > 0) fail('INVALID_ARGUMENT', `it also needs ${lacking.join(', ')}.`);
  return bound;
}

function differenceOf(earlier: Value, weight: Value): string {
  const before = formatType(earlier.type);
  const now = formatType(weight.type);
  return `${quote(earlier.name)} ${before === now ? 'has other values' : `is ${before}, and ${now} in this model`}`;
}

/** Shares the constants that an earlier call has added. It adds none unless all weights agree. */
function addConstants(b: GraphBuilder, constants: readonly Value[], copies: Map<Value, Value>): void {
  const { builder, prefix } = b.outermost;
  const present = new Map(builder.graph.constants.map((value) => [value.name, value]));
  const differences: string[] = [];
  for (const value of constants) {
    const earlier = present.get(under(prefix, value.name));
    if (!earlier) continue;
    if (earlier.isParameter === value.isParameter && sameData(earlier.constant as Tensor, value.constant as Tensor))
      copies.set(value, earlier);
    else if (value.isParameter) differences.push(differenceOf(earlier, value));
  }
  if (differences.length > 0)
    fail('NAME_CLASH', `its scope holds the weights of another model. Give it its own.${listLines(differences)}`);
  for (const value of constants.filter((one) => !copies.has(one))) {
    const copy = builder.graph.addConstant(builder.claimLike(under(prefix, value.name)), value.constant as Tensor);
    copies.set(value, Object.assign(copy, { isParameter: value.isParameter }).knowing(value));
  }
}

/** Nodes keep their names on each call, since those say which module a node is in, and whether it trains. */
function addCall(b: GraphBuilder, model: AnyModel, given: ReadonlyMap<string, Operand>): Record<string, Value> {
  const { graph, outputs } = model;
  const copies = bindInputs(b, model, given);
  const copyOf = (value: Value) => copies.get(value) as Value;
  const constants = graph.constants.filter((value) => !copies.has(value));
  addConstants(b, constants, copies);
  const prefix = b.scopedName('');
  for (const op of graph.ops) {
    const named = Object.assign(op.clone(), { name: under(prefix, op.name) });
    const inputs = op.inputs.map((input) => input && copyOf(input));
    const made = b.copy(named, inputs);
    op.outputs.forEach((output, position) => {
      const copy = keepRank(made[position], output);
      const name = under(prefix, output.name);
      if (copy.name !== name) copy.name = b.claimLike(name);
      copies.set(output, copy);
    });
  }
  return Object.fromEntries(outputs.map(({ name }, position) => [name, copyOf(graph.outputs[position])]));
}

export function call(
  this: GraphBuilder,
  model: AnyModel,
  inputs: Record<string, Operand>,
  options: { readonly scope?: string } = {},
): Record<string, Value> {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', 'call takes a model, from loadModel or build.');
  checkKeys('call', options, ['scope']);
  const { scope } = options;
  if (scope !== undefined && (typeof scope !== 'string' || scope === ''))
    fail('INVALID_ARGUMENT', 'scope must be a string that is not empty.');
  const add = () => addCall(this, model, new Map(entriesIn('call', inputs)));
  return blaming(
    () => (scope ? `The model called as ${quote(scope)}` : 'The called model'),
    () => (scope ? this.scope(scope, add) : add()),
  );
}
