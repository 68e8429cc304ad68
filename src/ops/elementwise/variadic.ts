/** Elementwise ops over any number of inputs. */
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type DType, FLOAT, NUMERIC } from '../../ir/dtype.js';
import type { Value } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import { type ElementWiseClass, ElementWiseOp } from './template.js';

const variadic = <Type extends string>(type: Type, since: readonly number[], types: readonly DType[]) =>
  define({ type, since, inputs: ['...inputs: T'], outputs: ['y: T'], types: { T: types } });

/** A kernel takes only so many operands, so a plan takes a wider op in halves. Fusion joins those again as it can. */
const MOST_PLANNED_INPUTS = 4;

function variadicOp<D extends ReturnType<typeof variadic>>(
  definition: D,
  formula: (inputs: readonly Scalar[]) => Scalar,
  derivatives: (inputs: readonly Scalar[], y: Scalar, dy: Scalar) => Scalar[],
  fromHalves: (b: GraphBuilder, first: Value[], second: Value[]) => Value,
): ElementWiseClass<D> {
  return class extends ElementWiseOp<D> {
    static readonly definition = definition;

    override scalar(inputs: readonly Scalar[]): Scalar {
      return formula(inputs);
    }

    protected override derivatives(inputs: readonly Scalar[], y: Scalar, dy: Scalar): Scalar[] {
      return derivatives(inputs, y, dy);
    }

    override specialize(b: GraphBuilder, { inputs }: { inputs: Value[] }): Value[] | undefined {
      if (inputs.length <= MOST_PLANNED_INPUTS) return undefined;
      const half = Math.ceil(inputs.length / 2);
      return [fromHalves(b, inputs.slice(0, half), inputs.slice(half))];
    }
  };
}

/** As a balanced tree, so that thousands of inputs do not make a deep expression. */
function combine(kind: 'add' | 'min' | 'max', terms: readonly Scalar[]): Scalar {
  const half = Math.ceil(terms.length / 2);
  return terms.length === 1
    ? terms[0]
    : combine(kind, terms.slice(0, half)).binary(kind, combine(kind, terms.slice(half)));
}

/** Inputs that tie for the extreme share its gradient equally. */
function shareAmongTies(inputs: readonly Scalar[], y: Scalar, dy: Scalar): Scalar[] {
  const share = dy.div(
    combine(
      'add',
      inputs.map((x) => x.equal(y).select(y.like(1), 0)),
    ),
  );
  return inputs.map((x) => x.equal(y).select(share, 0));
}

export const VARIADIC_OPS = [
  variadicOp(
    variadic('Sum', [1, 6, 8, 13], FLOAT),
    (xs) => combine('add', xs),
    (xs, _y, dy) => xs.map(() => dy),
    (b, first, second): Value => b.add(b.sum(first), b.sum(second)),
  ),
  variadicOp(
    variadic('Mean', [1, 6, 8, 13], FLOAT),
    (xs) => combine('add', xs).div(xs.length),
    (xs, _y, dy) => xs.map(() => dy.div(xs.length)),
    (b, first, second): Value => b.div(b.add(b.sum(first), b.sum(second)), first.length + second.length),
  ),
  variadicOp(
    variadic('Min', [1, 6, 8, 12, 13], NUMERIC),
    (xs) => combine('min', xs),
    shareAmongTies,
    (b, first, second): Value => b.min([b.min(first), b.min(second)]),
  ),
  variadicOp(
    variadic('Max', [1, 6, 8, 12, 13], NUMERIC),
    (xs) => combine('max', xs),
    shareAmongTies,
    (b, first, second): Value => b.max([b.max(first), b.max(second)]),
  ),
] as const;
