/** Makes a model's weights narrow. */
import { GraphBuilder, keepRank } from '../../ir/builder.js';
import { fail, quote } from '../../ir/errors.js';
import { Graph, type Op, type Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { Model } from '../../ir/model.js';
import { checkKeys } from '../../ir/options.js';
import type { Tensor } from '../../ir/tensor.js';
import { ownInputCount } from '../../ops/control/subgraph.js';
import { carries, reaching } from '../../ops/core/weight-flow.js';
import { isAdapterSum } from '../../passes/lora.js';
import { rewriteModel } from '../../passes/rewrite-model.js';
import type { RunOptions } from '../../runtime/engine.js';
import type { Dataset } from '../batches/data.js';
import { mergeLora } from '../lora/index.js';
import { type Selection, selectSome, weightsIn } from '../weights/selection.js';
import { rangesOf } from './calibrate.js';
import { type LayerRewrite, toHalves, toIntegers } from './layers.js';
import { chooseRounding, toStatic } from './static.js';
import { Weights } from './weights.js';

const TARGETS = ['int8', 'int4', 'float16'] as const;

export interface QuantizeOptions extends Pick<RunOptions, 'backend' | 'threads'> {
  readonly to: (typeof TARGETS)[number];
  /** Typical inputs, from which int8 takes fixed ranges for activations. Convolutions need that to run on integers. */
  readonly calibration?: Dataset;
  /** Weights that stay as they are. */
  readonly exclude?: Selection;
}

/**
 * Copies a subgraph's nodes. What it captures is given as the outer values themselves, so weights show as constants.
 * Its own weights and their transposes move to the main graph, as a capture that lost its use would stay in the file.
 */
function copyBody(b: GraphBuilder, body: Graph, inputs: readonly Value[], rewrite: LayerRewrite): Value[] {
  const main = b.outermost.builder;
  const copies = new Map(body.inputs.map((input, position) => [input, inputs[position]]));
  for (const value of body.constants) {
    const home = value.isParameter ? main : b;
    const copy = home.graph.addConstant(home.claimLike(value.name), value.constant as Tensor).knowing(value);
    copies.set(value, Object.assign(copy, { isParameter: value.isParameter }));
  }
  for (const op of body.ops) {
    const given = op.inputs.map((input) => input && copies.get(input));
    const home = isOp(op, 'Identity', 'Transpose') && given[0]?.isParameter ? main : b;
    const made = home.expandOp(op, () => rewrite(op, given, home)) ?? home.copy(op, given);
    op.outputs.forEach((output, position) => void copies.set(output, keepRank(made[position], output)));
  }
  return body.outputs.map((output) => copies.get(output) as Value);
}

function inSubgraphsToo(rewrite: LayerRewrite): LayerRewrite {
  const everywhere: LayerRewrite = (op, inputs, b) => {
    if (!isOp(op, 'If', 'Loop', 'Scan')) return rewrite(op, inputs, b);
    const bodies = Object.entries(op.attrs).flatMap(([name, body]) => {
      if (!(body instanceof Graph)) return [];
      const types = body.inputs.slice(0, ownInputCount(body)).map(({ type }) => type);
      const captured = op.capturedBy(body, inputs);
      return [[name, b.subgraph(types, (inner, own) => copyBody(inner, body, [...own, ...captured], everywhere))]];
    });
    const own = inputs.slice(0, inputs.length - op.captureCount);
    return b.append(op.withAttributes(Object.fromEntries(bodies)), own, op.outputs.length);
  };
  return everywhere;
}

/** The names of the constants that a product reads as they are. */
function factorsIn(graph: Graph): Set<string> {
  const isFactor = (op: Op, position: number) => isOp(op, 'MatMul', 'Gemm') && position === 1;
  const found = reaching(graph, isFactor, (op, position) => carries(op, position) && !isOp(op, 'Gather'));
  return new Set(Array.from(found, ({ name }) => name));
}

/**
 * A smaller model with the same inputs and outputs, in forms that onnxruntime also runs fast. Adapters are merged
 * first, and weights that are quantized already stay as they are.
 */
export async function quantize<In, Out>(given: Model<In, Out>, options: QuantizeOptions): Promise<Model<In, Out>> {
  if (!(given instanceof Model)) fail('INVALID_ARGUMENT', 'quantize needs a model, from loadModel or build.');
  checkKeys('quantize', options, ['to', 'calibration', 'exclude', 'backend', 'threads']);
  const { to, calibration, exclude, ...where } = options;
  if (!TARGETS.includes(to)) fail('INVALID_ARGUMENT', `to must be ${TARGETS.join(' or ')}, not ${quote(String(to))}.`);
  if (calibration && to !== 'int8') fail('INVALID_ARGUMENT', `calibration is for int8, not ${to}.`);
  const model = given.graph.ops.some(isAdapterSum) ? await mergeLora(given) : given;

  const b = new GraphBuilder();
  const weights = new Weights(b, new Set(exclude && selectSome('exclude', exclude, weightsIn(model))));
  const factors = factorsIn(model.graph);
  const isTied = ({ name }: Value) => factors.has(name);
  const plain = inSubgraphsToo(
    to === 'float16' ? toHalves(weights) : toIntegers(weights, to === 'int4' ? 4 : 8, isTied),
  );
  const rounding = calibration && chooseRounding(model.graph, weights);
  const calibrated = rounding?.measured.length
    ? toStatic(weights, rounding, await rangesOf(model, rounding.measured, calibration as Dataset, where))
    : undefined;
  const result = rewriteModel(model, { op: (op, inputs) => calibrated?.(op, inputs, b) ?? plain(op, inputs, b) }, b);
  if (!weights.isChanged)
    fail('INVALID_ARGUMENT', `The model has no float weights that can become ${to}. Is it quantized already?`);
  return result;
}
