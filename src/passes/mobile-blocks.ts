/** Joins the expanding, the depthwise and the projecting convolution of a mobile block, so that they can go by rows. */
import type { GraphBuilder } from '../ir/builder.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { rebuild } from '../ir/rebuild.js';
import { inputReplacer, Scalar } from '../ir/scalar.js';
import { isStatic, sizeOf } from '../ir/shape.js';
import { type ChainLink, ConvChainOp } from '../ops/conv/chain.js';
import type { ConvOp } from '../ops/conv/conv.js';
import { alongChannels } from '../ops/core/shape-tools.js';
import { formulaOf, isPointwise } from '../ops/elementwise/template.js';
import type { KernelSupport } from './dequantized.js';
import { storedValues } from './stored.js';

/** An image's own channels. A convolution of so few is as cheap to do again at a band's edge as an expanding one. */
const COLOURS = 4;

/** A convolution, and the elementwise ops from it to `result`. */
interface Layer {
  readonly conv: ConvOp;
  readonly result: Value;
}

const weightsOf = ({ inputs }: Op): Value => inputs[1] as Value;
const isPointConv = (conv: ConvOp): boolean => conv.attrs.group === 1 && sizeOf(weightsOf(conv).dims.slice(2)) === 1;
const isStem = (conv: ConvOp): boolean => conv.attrs.group === 1 && weightsOf(conv).dims[1] <= COLOURS;
const isDepthwise = (conv: ConvOp): boolean =>
  weightsOf(conv).dims[0] === conv.attrs.group && weightsOf(conv).dims[1] === 1;

class Finder {
  readonly stored: ReadonlySet<Value>;
  readonly #results: ReadonlySet<Value>;

  constructor(graph: Graph) {
    this.stored = storedValues(graph);
    this.#results = new Set(graph.outputs);
  }

  #isFixedConv(op: Op | undefined): op is ConvOp {
    if (!isOp(op, 'Conv') || op.outputs[0].dtype !== 'float32' || op.outputs[0].rank !== 4) return false;
    return op.inputs.slice(1).every((input) => !input || (this.stored.has(input) && isStatic(input.shape)));
  }

  #isPerChannel(value: Value): boolean {
    const { shape } = value;
    return (
      this.stored.has(value) &&
      value.dtype === 'float32' &&
      shape.every((size, axis) => size === 1 || axis === shape.length - 3)
    );
  }

  /** The layer that a convolution reads, if nothing else reads any of its values. */
  #layerBefore(reader: ConvOp): Layer | undefined {
    const result = reader.inputs[0] as Value;
    const inside = new Set([result]);
    const convs: ConvOp[] = [];
    for (const { producer } of inside) {
      if (this.#isFixedConv(producer)) convs.push(producer);
      else if (!producer || !isPointwise(producer)) return undefined;
      else for (const input of producer.inputs) if (input && !this.#isPerChannel(input)) inside.add(input);
    }
    const staysInside = (value: Value) =>
      !this.#results.has(value) && value.uses.every(({ op }) => op === reader || inside.has(op.outputs[0]));
    const isLayer =
      convs.length === 1 && [...inside].every(staysInside) && weightsOf(convs[0]).dims[0] === result.shape[1];
    return isLayer ? { conv: convs[0], result } : undefined;
  }

  blockEndingIn(last: Op): Layer[] | undefined {
    if (!this.#isFixedConv(last) || !isPointConv(last)) return undefined;
    const middle = this.#layerBefore(last);
    const first = middle && isDepthwise(middle.conv) ? this.#layerBefore(middle.conv) : undefined;
    if (!first || !middle || !(isPointConv(first.conv) || isStem(first.conv))) return undefined;
    return [first, middle, { conv: last, result: last.outputs[0] }];
  }
}

/** Adds what the layer reads to `values`. */
function linkOf(
  { conv, result }: Layer,
  b: GraphBuilder,
  copyOf: (value: Value) => Value,
  stored: ReadonlySet<Value>,
  values: Value[],
): ChainLink {
  const operands: number[] = [];
  const read = (value: Value) => Scalar.input(operands.push(values.push(value) - 1), 'float32');
  const [, weights, bias] = conv.inputs;
  const sum = Scalar.input(0, 'float32');
  const formulas = new Map([[conv.outputs[0], bias ? sum.add(read(alongChannels(b, copyOf(bias), 4))) : sum]]);
  const formulaFor = (value: Value): Scalar => {
    const { producer } = value;
    if (!formulas.has(value)) {
      const isComputed = producer && isPointwise(producer) && !stored.has(value);
      const overInputs = inputReplacer((position) => formulaFor(producer?.inputs[position] as Value));
      formulas.set(value, isComputed ? overInputs(formulaOf(producer)) : read(copyOf(value)));
    }
    return formulas.get(value) as Scalar;
  };
  return {
    attrs: conv.attrs,
    weights: values.push(copyOf(weights as Value)) - 1,
    formula: formulaFor(result),
    operands,
  };
}

export function joinMobileBlocks(graph: Graph, into: GraphBuilder, backend: KernelSupport): Graph {
  const convs = graph.ops.filter((op) => isOp(op, 'Conv') && op.outputs[0].dtype === 'float32');
  if (convs.length === 0 || !backend.hasKernel(new ConvChainOp([]), convs[0].inputs)) return graph;
  const finder = new Finder(graph);
  const blocks = new Map<Op, Layer[]>();
  for (const op of convs) {
    const layers = finder.blockEndingIn(op);
    if (layers && !blocks.has(layers[0].conv)) blocks.set(op, layers);
  }
  if (blocks.size === 0) return graph;
  const op = (op: Op, _: Op['inputs'], b: GraphBuilder, copyOf: (value: Value) => Value) => {
    const layers = blocks.get(op);
    if (!layers) return undefined;
    const values = [copyOf(layers[0].conv.inputs[0] as Value)];
    const links = layers.map((layer) => linkOf(layer, b, copyOf, finder.stored, values));
    const [y] = b.append(new ConvChainOp(links), values);
    y.type = op.outputs[0].type;
    return [y];
  };
  return rebuild(graph, { op }, into);
}
