/** Reads initializers and Constant nodes alike into constants of the main graph. */
import type { GraphBuilder } from '../ir/builder.js';
import { byteLength, type DType, dtypeOfCode, isInteger } from '../ir/dtype.js';
import type { Element } from '../ir/elements.js';
import { fail, quote } from '../ir/errors.js';
import type { Op, Value } from '../ir/graph.js';
import { checkLimit } from '../ir/limits.js';
import { checkDims, Tensor, tensor } from '../ir/tensor.js';
import { LINEAR_WEIGHTS, LinearModelOp } from '../ops/ml/linear.js';
import { attributeOf, readAttribute } from './attributes.js';
import { numberOf } from './codec.js';
import type { AttributeProto, NodeProto, SparseTensorProto, TensorProto } from './messages.js';
import type { Holder, Slot, ValueOrigin } from './origin.js';
import { bind, freeName, type Scope } from './scope.js';
import { hollow, readSparseTensor } from './tensors.js';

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
  readonly #attributeSlots = new Map<string, Slot>();

  /** A function's Constant is read once, however often it is called. */
  readonly #read = new Map<AttributeProto, Tensor>();
  #sparseBytes = 0;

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

  /** Names the weights that a linear model's node has in attributes, and notes how they are written back. */
  addAttributes(scope: Scope, node: NodeProto, op: Op | undefined): void {
    if (!(op instanceof LinearModelOp) || scope.b !== this.main) return;
    LINEAR_WEIGHTS.forEach((name, position) => {
      const value = op.inputs[position + 1];
      if (!value) return;
      value.name = freeName(this.main, `${op.name}.${name}`);
      value.origin = {} satisfies ValueOrigin;
      const attribute = (data: Tensor) => attributeOf(name, 'floats', op.listFor(data));
      if (!scope.call) this.#attributeSlots.set(value.name, { holder: node, attribute });
    });
  }

  /** Where each constant is stored. The file gives up their data, so this comes once it is read in full. */
  takeSlots(): Map<string, Slot> {
    const slotOf = (holder: Holder, data: Tensor) => ({
      holder,
      refill: 'dataType' in holder ? hollow(holder, data) : undefined,
    });
    const slots = new Map(this.#attributeSlots);
    for (const [{ name, constant }, holder] of this.#holders) slots.set(name, slotOf(holder, constant as Tensor));
    return slots;
  }

  addNode(scope: Scope, node: NodeProto, attributes: ReadonlyMap<string, { proto: AttributeProto }>): void {
    if (attributes.size !== 1 || node.output.length !== 1 || node.input.length > 0) {
      fail('INVALID_GRAPH', 'a Constant has one attribute, one output and no inputs.');
    }
    const [[name, { proto }]] = attributes;
    const data = this.#read.get(proto) ?? this.#readValue(name, proto);
    this.#read.set(proto, data);
    this.add(scope, node.output[0], data, proto.t ?? node);
  }

  #readValue(name: string, proto: AttributeProto): Tensor {
    if (name === 'sparse_value' && proto.sparseTensor) return this.readSparse(proto.sparseTensor);
    const value = readAttribute(proto);
    const type = PLAIN_FORMS.get(name);
    const data = type ? tensor(value as Element[], type) : name === 'value' ? value : undefined;
    return data instanceof Tensor
      ? data
      : fail('INVALID_ATTRIBUTE', `the attribute ${quote(name)} gives a Constant no value.`);
  }

  /** A few bytes of a file can stand for any number of zeros, so all its sparse tensors share one limit. */
  readSparse(proto: SparseTensorProto): Tensor {
    const type = proto.values && dtypeOfCode(proto.values.dataType);
    if (type) this.#sparseBytes += byteLength(type, checkDims(type, proto.dims.map(numberOf)));
    checkLimit('tensorBytes', this.#sparseBytes, 'the size in bytes of the sparse tensors, made dense,');
    return readSparseTensor(proto);
  }
}
