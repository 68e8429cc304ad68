/** Reads initializers and Constant nodes alike into constants of the main graph. */
import type { GraphBuilder } from '../ir/builder.js';
import { type DType, isInteger } from '../ir/dtype.js';
import type { Element } from '../ir/elements.js';
import { fail, quote } from '../ir/errors.js';
import type { Value } from '../ir/graph.js';
import { Tensor, tensor } from '../ir/tensor.js';
import { readAttribute } from './attributes.js';
import type { AttributeProto, NodeProto, TensorProto } from './messages.js';
import type { Holder, Slot, ValueOrigin } from './origin.js';
import { bind, freeName, type Scope } from './scope.js';
import { hollow } from './tensors.js';

/** Integers up to this size are axes and shapes, which a subgraph keeps for itself. */
const LARGEST_LOCAL = 64;

const PLAIN_FORMS: ReadonlyMap<string, DType> = new Map([
  ['value_float', 'float32'],
  ['value_floats', 'float32'],
  ['value_int', 'int64'],
  ['value_ints', 'int64'],
  ['value_string', 'string'],
  ['value_strings', 'string'],
]);

export class Constants {
  readonly #holders = new Map<Value, Holder>();

  constructor(readonly main: GraphBuilder) {}

  add(scope: Scope, name: string, data: Tensor, holder: Holder): Value {
    if (name === '') fail('INVALID_GRAPH', 'a constant has no name.');
    const isLocal = (isInteger(data.type) || data.type === 'bool') && data.size <= LARGEST_LOCAL;
    const b = isLocal ? scope.b : this.main;
    const prefix = b === scope.b ? scope.prefix : scope.path;
    const value = b.graph.addConstant(prefix ? freeName(b, prefix + name) : name, data);
    const dense = 'dataType' in holder ? (holder as TensorProto) : undefined;
    value.origin = { info: scope.declared.get(name), tensor: dense } satisfies ValueOrigin;
    // A function's constant is read once for each call, so no one value can be written back to it.
    if (b === this.main && !scope.call) this.#holders.set(value, holder);
    bind(scope, name, value);
    return value;
  }

  /** Where each constant is stored. The file gives up their data, so this comes once it is read in full. */
  takeSlots(): Map<string, Slot> {
    const slotOf = (holder: Holder, data: Tensor) => ({
      holder,
      refill: 'dataType' in holder ? hollow(holder, data) : undefined,
    });
    return new Map(
      Array.from(this.#holders, ([{ name, constant }, holder]) => [name, slotOf(holder, constant as Tensor)]),
    );
  }

  addNode(scope: Scope, node: NodeProto, attributes: ReadonlyMap<string, { proto: AttributeProto }>): void {
    if (attributes.size !== 1 || node.output.length !== 1 || node.input.length > 0) {
      fail('INVALID_GRAPH', 'a Constant has one attribute, one output and no inputs.');
    }
    const [[name, { proto }]] = attributes;
    const value = readAttribute(proto);
    const type = PLAIN_FORMS.get(name);
    const data = type ? tensor(value as Element[], type) : /^(sparse_)?value$/.test(name) ? value : undefined;
    if (!(data instanceof Tensor)) fail('INVALID_ATTRIBUTE', `the attribute ${quote(name)} gives a Constant no value.`);
    this.add(scope, node.output[0], data, proto.t ?? node);
  }
}
