/** Ops that ONNX dropped with opset 10. Early files of the model zoo have them, and onnxruntime still runs them. */
import { type AttributeSpecs, attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { type Attributes, define } from '../../ir/definition.js';
import { ANY, FLOAT, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { Op, type Value } from '../../ir/graph.js';
import { alongChannels, declareRank } from '../core/shape-tools.js';
import { appendCurrentForm, type FileNode, type RegisteredOp } from '../core/upgrade.js';
import { SliceOp } from '../shape/slice.js';

const { float, floats, ints } = attribute;
const EXPERIMENTAL = { since: [1], inputs: ['x: T'], outputs: ['y: T'], types: { T: FLOAT }, method: false } as const;

function experimentalOp<const Specs extends AttributeSpecs>(
  type: string,
  attributes: Specs,
  formula: (
    b: GraphBuilder,
    x: Value,
    attributes: Attributes<typeof EXPERIMENTAL & { type: string; attributes: Specs }>,
  ) => Value,
): RegisteredOp {
  const definition = { ...EXPERIMENTAL, type, attributes };
  return class extends Op<typeof definition> {
    static readonly definition = definition;

    override expand(b: GraphBuilder, { x }: { x: Value }): Value[] {
      return [formula(b, x, this.attrs)];
    }

    override lacksStandardForm(): boolean {
      return true;
    }
  };
}

/** `border` is left, top, right and bottom. With `size`, only the first two count. */
function crop(b: GraphBuilder, x: Value, border: readonly number[], size: readonly number[] | undefined): Value {
  if (border.length !== 4 || (size?.length ?? 2) !== 2 || [...border, ...(size ?? [])].some((entry) => entry < 0)) {
    fail('INVALID_ATTRIBUTE', '"border" must list four sizes, and "scale" two.');
  }
  const [left, top, right, bottom] = border;
  const ends = size ? [top + size[0], left + size[1]] : [bottom, right].map((cut) => -cut || Number.MAX_SAFE_INTEGER);
  return b.slice(declareRank(x, 4), [top, left], ends, [2, 3]);
}

/** What Slice became in opset 10. */
class DynamicSliceOp extends Op {
  static readonly definition = define({
    ...EXPERIMENTAL,
    type: 'DynamicSlice',
    inputs: ['x: T', 'starts: Tind', 'ends: Tind', 'axes?: Tind'],
    types: { T: ANY, Tind: INDEX },
  });

  static upgrade(b: GraphBuilder, node: FileNode): readonly Value[] {
    return appendCurrentForm(b, SliceOp, { ...node, opset: 10 });
  }
}

const TWO_FACTORS = { alpha: float(REQUIRED), beta: float(REQUIRED) };

export const EXPERIMENTAL_OPS: readonly RegisteredOp[] = [
  DynamicSliceOp,
  experimentalOp('Affine', { alpha: float(1), beta: float(0) }, (b, x, { alpha, beta }) =>
    b.add(b.mul(x, alpha), beta),
  ),
  experimentalOp('Crop', { border: ints(REQUIRED), scale: ints() }, (b, x, { border, scale }) =>
    crop(b, x, border, scale),
  ),
  experimentalOp('ImageScaler', { bias: floats([]), scale: float(1) }, (b, x, { bias, scale }) => {
    const scaled = b.mul(declareRank(x, 4), scale);
    return bias.length > 0 ? b.add(scaled, alongChannels(b, b.constant(bias, x.dtype), 4)) : scaled;
  }),
  experimentalOp('ParametricSoftplus', TWO_FACTORS, (b, x, { alpha, beta }) =>
    b.mul(b.softplus(b.mul(x, beta)), alpha),
  ),
  experimentalOp('Scale', { scale: float(1) }, (b, x, { scale }) => b.mul(x, scale)),
  experimentalOp('ScaledTanh', TWO_FACTORS, (b, x, { alpha, beta }) => b.mul(b.tanh(b.mul(x, beta)), alpha)),
];
