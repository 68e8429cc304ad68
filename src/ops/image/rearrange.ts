/** Ops that only move pixels. */
import { attribute, REQUIRED, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import {
  castTo,
  declareRank,
  declareShape,
  dimOf,
  reshapeTo,
  type Size,
  shapeOf,
  sizeMath,
} from '../core/shape-tools.js';

const PORTS = { inputs: ['x: T'], outputs: ['y: T'], types: { T: ANY } } as const;

function imageSizes(b: GraphBuilder, x: Value, blocksize: number): Size[] {
  if (blocksize < 1) fail('INVALID_ATTRIBUTE', `"blocksize" must be 1 or more, not ${blocksize}.`);
  return range(0, 4).map((axis) => dimOf(b, declareRank(x, 4), axis));
}

function split(b: GraphBuilder, size: Size, block: number): Size {
  if (typeof size === 'number' && size % block !== 0) fail('SHAPE_MISMATCH', `${size} is no multiple of ${block}.`);
  return sizeMath(b, 'div', size, block);
}

export class DepthToSpaceOp extends Op<typeof DepthToSpaceOp.definition> {
  static readonly definition = define({
    type: 'DepthToSpace',
    since: [1, 11, 13, 28],
    ...PORTS,
    attributes: { blocksize: attribute.int(REQUIRED), mode: attribute.oneOf('DCR', 'CRD')('DCR') },
  });

  override expand(b: GraphBuilder, { x }: Inputs<DepthToSpaceOp>): Value[] {
    const { blocksize: block, mode } = this.attrs;
    const [batch, channels, ...sizes] = imageSizes(b, x, block);
    const depth = split(b, channels, block * block);
    const blocks = reshapeTo(b, x, [
      batch,
      ...(mode === 'DCR' ? [block, block, depth] : [depth, block, block]),
      ...sizes,
    ]);
    const moved = b.transpose(blocks, { perm: mode === 'DCR' ? [0, 3, 4, 1, 5, 2] : [0, 1, 4, 2, 5, 3] });
    return [reshapeTo(b, moved, [batch, depth, ...sizes.map((size) => sizeMath(b, 'mul', size, block))])];
  }
}

export class SpaceToDepthOp extends Op<typeof SpaceToDepthOp.definition> {
  static readonly definition = define({
    type: 'SpaceToDepth',
    since: [1, 13, 28],
    ...PORTS,
    attributes: { blocksize: attribute.int(REQUIRED), mode: since(28, attribute.oneOf('DCR', 'CRD')('DCR')) },
  });

  override expand(b: GraphBuilder, { x }: Inputs<SpaceToDepthOp>): Value[] {
    const { blocksize: block, mode } = this.attrs;
    const [batch, channels, ...sizes] = imageSizes(b, x, block);
    const [height, width] = sizes.map((size) => split(b, size, block));
    const blocks = reshapeTo(b, x, [batch, channels, height, block, width, block]);
    const moved = b.transpose(blocks, { perm: mode === 'DCR' ? [0, 3, 5, 1, 2, 4] : [0, 1, 3, 5, 2, 4] });
    return [reshapeTo(b, moved, [batch, sizeMath(b, 'mul', channels, block * block), height, width])];
  }
}

export class CenterCropPadOp extends Op<typeof CenterCropPadOp.definition> {
  static readonly definition = define({
    type: 'CenterCropPad',
    since: [18],
    inputs: ['x: T', 'shape: Tind'],
    outputs: ['y: T'],
    types: { T: ANY, Tind: INDEX },
    attributes: { axes: attribute.ints() },
    byValue: ['shape'],
    sizeInputs: ['shape'],
  });

  override expand(b: GraphBuilder, { x, shape }: Inputs<CenterCropPadOp>): Value[] {
    const { axes } = this.attrs;
    declareShape(shape, [axes?.length ?? x.maybeShape?.length ?? null]);
    const growth = b.sub(castTo(b, shape, 'int64'), axes ? b.gather(shapeOf(b, x), axes) : shapeOf(b, x));
    // Div rounds towards zero, so the odd element is at the end, whether it is added or taken off.
    const before = b.div(growth, 2);
    return [b.pad(x, b.concat([before, b.sub(growth, before)], { axis: 0 }), undefined, axes)];
  }
}
