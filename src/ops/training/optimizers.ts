/** ONNX's own optimizer steps. The Trainer's optimizers follow PyTorch's formulas, and do not use these. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, type NamedPorts, type OpDefinition } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { castTo } from '../core/shape-tools.js';
import type { RegisteredOp } from '../core/upgrade.js';

const STEP = define({
  domain: 'ai.onnx.preview.training',
  type: 'Step',
  since: [1],
  inputs: ['rate: T1', 'count: int64', '...tensors: T'],
  outputs: ['...updated: T'],
  types: { T1: FLOAT, T: FLOAT },
  method: false,
});

/** The learning rate, and the number of updates so far, in the weight's type. */
type Progress = Readonly<Record<'rate' | 'count', Value>>;

/** Takes all weights, then all gradients, then each kind of state for all. Gives them likewise, without gradients. */
abstract class StepOp<D extends OpDefinition> extends Op<D> {
  protected abstract readonly stateCount: number;
  /** Gives the new weight, and then its new states. */
  protected abstract update(
    b: GraphBuilder,
    weight: Value,
    gradient: Value,
    states: readonly Value[],
    progress: Progress,
  ): Value[];

  override expand(b: GraphBuilder, { rate, count, tensors }: NamedPorts<typeof STEP, Value>): Value[] {
    const weights = tensors.length / (2 + this.stateCount);
    if (!Number.isInteger(weights)) fail('INVALID_GRAPH', `it takes ${2 + this.stateCount} tensors for each weight.`);
    const { normCoefficient } = this.attrs as { normCoefficient?: number };
    const progress = { rate: castTo(b, rate, tensors[0].dtype), count: castTo(b, count, tensors[0].dtype) };
    const updated = range(0, weights).map((i) => {
      const [weight, gradient, ...states] = range(0, 2 + this.stateCount).map((kind) => tensors[kind * weights + i]);
      return this.update(b, weight, b.add(b.mul(weight, normCoefficient ?? 0), gradient), states, progress);
    });
    return range(0, 1 + this.stateCount).flatMap((kind) => updated.map((values) => values[kind]));
  }
}

const EPSILON = attribute.float(1e-6);

class AdagradOp extends StepOp<typeof AdagradOp.definition> {
  static readonly definition = define({
    ...STEP,
    type: 'Adagrad',
    attributes: { decay_factor: attribute.float(0), epsilon: EPSILON, norm_coefficient: attribute.float(0) },
  });
  protected readonly stateCount = 1;

  protected override update(
    b: GraphBuilder,
    weight: Value,
    gradient: Value,
    [before]: readonly Value[],
    { rate, count }: Progress,
  ): Value[] {
    const squares = b.add(before, b.mul(gradient, gradient));
    const decayed = b.div(rate, b.add(b.mul(count, this.attrs.decayFactor), 1));
    return [b.sub(weight, b.div(b.mul(decayed, gradient), b.add(b.sqrt(squares), this.attrs.epsilon))), squares];
  }
}

class AdamOp extends StepOp<typeof AdamOp.definition> {
  static readonly definition = define({
    ...STEP,
    type: 'Adam',
    attributes: {
      alpha: attribute.float(0.9),
      beta: attribute.float(0.999),
      epsilon: EPSILON,
      norm_coefficient: attribute.float(0),
      norm_coefficient_post: attribute.float(0),
    },
  });
  protected readonly stateCount = 2;

  protected override update(
    b: GraphBuilder,
    weight: Value,
    gradient: Value,
    states: readonly Value[],
    { rate, count }: Progress,
  ): Value[] {
    const { alpha, beta, epsilon, normCoefficientPost } = this.attrs;
    const average = (before: Value, now: Value, decay: number) => b.add(b.mul(before, decay), b.mul(now, 1 - decay));
    const mean = average(states[0], gradient, alpha);
    const squares = average(states[1], b.mul(gradient, gradient), beta);
    const unbias = (decay: number) =>
      b.where(b.greater(count, 0), b.sub(1, b.pow(b.constant(decay, count.dtype), count)), 1);
    const corrected = b.div(b.mul(rate, b.sqrt(unbias(beta))), unbias(alpha));
    const moved = b.sub(weight, b.div(b.mul(corrected, mean), b.add(b.sqrt(squares), epsilon)));
    return [b.mul(moved, 1 - normCoefficientPost), mean, squares];
  }
}

class MomentumOp extends StepOp<typeof MomentumOp.definition> {
  static readonly definition = define({
    ...STEP,
    type: 'Momentum',
    attributes: {
      alpha: attribute.float(REQUIRED),
      beta: attribute.float(REQUIRED),
      mode: attribute.oneOf('standard', 'nesterov')(REQUIRED),
      norm_coefficient: attribute.float(REQUIRED),
    },
  });
  protected readonly stateCount = 1;

  protected override update(
    b: GraphBuilder,
    weight: Value,
    gradient: Value,
    [before]: readonly Value[],
    { rate, count }: Progress,
  ): Value[] {
    const { alpha, beta, mode } = this.attrs;
    const velocity = b.add(b.mul(before, alpha), b.where(b.greater(count, 0), b.mul(gradient, beta), gradient));
    const direction = mode === 'nesterov' ? b.add(gradient, b.mul(velocity, alpha)) : velocity;
    return [b.sub(weight, b.mul(rate, direction)), velocity];
  }
}

export const OPTIMIZER_OPS: readonly RegisteredOp[] = [AdagradOp, AdamOp, MomentumOp];
