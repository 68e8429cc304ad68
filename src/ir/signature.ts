/** Holds an op's inputs against its definition. */
import { type OpDefinition, parsePort, portAt } from './definition.js';
import { type DType, isDType } from './dtype.js';
import { fail, quote } from './errors.js';
import type { Op, Value } from './graph.js';
import { range } from './shape.js';
import { tensorType, UNKNOWN_TYPE, type ValueType } from './value-type.js';

/** Checks the number and the element types of the inputs. Gives the element type that each type variable has. */
export function bindTypes(op: Op, inputs: Op['inputs']): Map<string, DType> {
  const { definition } = op;
  const count = inputs.length - op.captureCount;
  const bound = new Map<string, DType>();
  for (let position = 0; position < Math.max(count, definition.inputs.length); position++) {
    const port = portAt(definition.inputs, position);
    const input = position < count ? inputs[position] : undefined;
    if (!port) fail('INVALID_GRAPH', `it takes at most ${definition.inputs.length} inputs, not ${count}.`);
    if (!input) {
      const mayLack = port.optional || (port.variadic && port.constraint === 'any' && position >= count);
      if (!mayLack) fail('INVALID_GRAPH', `the input ${quote(port.name)} is required.`);
    } else if (port.constraint !== 'any' && input.type.kind !== 'unknown') {
      const earlier = bound.get(port.constraint);
      const allowed = earlier ? [earlier] : allowedTypes(definition, port.constraint);
      if (!allowed.includes(input.dtype)) {
        const wanted = earlier ? `${earlier}, to match an earlier input` : allowed.join(', ');
        fail('TYPE_MISMATCH', `the input ${quote(port.name)} must be ${wanted}, not ${input.dtype}.`);
      }
      bound.set(port.constraint, input.dtype);
    }
  }
  return bound;
}

export function allowedTypes({ types }: OpDefinition, constraint: string): readonly DType[] {
  return isDType(constraint) ? [constraint] : (types?.[constraint] ?? []);
}

/** The element type that a plain number gets at an input: that of the values beside it, or else the port's first. */
export function literalType(definition: OpDefinition, position: number, values: readonly (Value | undefined)[]): DType {
  const constraint = portAt(definition.inputs, position)?.constraint ?? 'any';
  const sibling = values.find(
    (value, other) => value?.type.kind === 'tensor' && portAt(definition.inputs, other)?.constraint === constraint,
  );
  return sibling?.dtype ?? allowedTypes(definition, constraint)[0] ?? 'float32';
}

/** How many outputs a node has when its maker does not say. For a variadic op, `setup()` decides. */
export function defaultOutputCount({ outputs }: OpDefinition): number | undefined {
  const [first, ...rest] = outputs.map(parsePort);
  if (first.variadic || rest.some((port) => port.variadic)) return undefined;
  return first.optional ? outputs.length : 1 + rest.filter((port) => !port.optional).length;
}

/** What the definition alone says of the outputs, for when shapes cannot be inferred. */
export function declaredTypes(op: Op, bound: ReadonlyMap<string, DType>): ValueType[] {
  const { outputs } = op.definition;
  // The statistics that a norm gives have a type that no input has.
  const { stashType } = op.attrs as { stashType?: DType };
  const count = op.outputCount ?? fail('UNKNOWN_SHAPE', 'its number of outputs is known only at run time.');
  return range(0, count).map((position) => {
    const { constraint } =
      portAt(outputs, position) ?? fail('INVALID_GRAPH', `it has at most ${outputs.length} outputs, not ${count}.`);
    const dtype = isDType(constraint)
      ? constraint
      : (bound.get(constraint) ?? (constraint === 'U' ? stashType : undefined));
    return dtype ? tensorType(dtype) : UNKNOWN_TYPE;
  });
}
