/**
 * Forward-mode derivatives, from two gradient passes. The first gives u ↦ Jᵀu, which is linear in u. The gradient of that
 * with respect to u, seeded with v, is Jv. So every op with a gradient has a tangent, and no rule is written twice.
 */
import { GraphBuilder } from '../ir/builder.js';
import { fail } from '../ir/errors.js';
import { extract } from '../ir/extract.js';
import type { Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import { checkKeys } from '../ir/options.js';
import { refineType } from './arithmetic.js';
import { chooseValues, portNames } from './differentiate.js';
import { appendGradients } from './gradient-pass.js';
import { isDifferentiable } from './path.js';

/** What `jvp` differentiates, and how it names the tangents. */
export interface JvpOptions {
  /** Outputs or inner values. The model's float outputs by default. */
  readonly of?: readonly string[];
  /** Inputs, weights or inner values. The model's float inputs by default. */
  readonly wrt?: readonly string[];
  /** Ends the name of each new input and output. It is `'.tangent'` by default. */
  readonly suffix?: string;
}

/** Only the shape of u counts, so the value itself serves. What is known of its data must not simplify the pass. */
const standInFor = (b: GraphBuilder, value: Value): Value =>
  Object.assign(b.identity(value), { known: undefined, entries: undefined });

/**
 * Makes a model that also computes a Jacobian-vector product. For each `x` in `wrt` it takes the direction `x.tangent`.
 * For each `y` in `of` it gives `y.tangent`, the derivative of `y` along those directions.
 */
export function jvp(model: Model<unknown, unknown>, options: JvpOptions = {}): Model {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', 'jvp needs a model, from loadModel or build.');
  checkKeys('jvp', options, ['of', 'wrt', 'suffix']);
  const { suffix = '.tangent' } = options;
  const floatInputs = model.graph.inputs.filter(({ type }) => isDifferentiable(type)).map(({ name }) => name);
  const { of, wrt } = chooseValues(model, { of: options.of, wrt: options.wrt ?? floatInputs });
  const ports = portNames(model, [...wrt, ...of], suffix);
  const newBuilder = () => {
    const builder = new GraphBuilder();
    builder.reserveNames([...model.values.keys(), ...ports]);
    return builder;
  };

  const first = newBuilder();
  const standIns: Value[] = [];
  const transposed = appendGradients(first, model.graph, {
    of: of.map((name) => model.value(name)),
    wrt: wrt.map((name) => model.value(name)),
    seed(value, position) {
      standIns[position] = standInFor(first, value);
      return standIns[position];
    },
    recompute: 'none',
  });

  const b = newBuilder();
  const { copyOf, gradients } = appendGradients(b, first.graph, {
    of: transposed.gradients,
    wrt: standIns,
    seed: (_, position) => b.graph.addInput(ports[position], model.value(wrt[position]).type),
    recompute: 'none',
  });
  b.phase = 'backward';
  const tangents = gradients.map((tangent, position) => {
    const port = refineType(b.identity(tangent), model.value(of[position]).type);
    return Object.assign(port, { name: ports[wrt.length + position] });
  });
  const finalCopyOf = (value: Value) => copyOf(transposed.copyOf(value));
  const { graph } = extract(b.graph, {
    outputs: [...model.graph.outputs.map(finalCopyOf), ...tangents],
    keep: Array.from(model.graph.values(), finalCopyOf),
  });
  const outputs = [...model.details.outputs, ...tangents.map(({ name }) => ({ name }))];
  return new Model(graph, { outputs, origin: model.details.origin });
}
