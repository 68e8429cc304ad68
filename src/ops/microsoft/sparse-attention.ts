import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { maskBias } from '../attention/heads.js';
import {
  castTo,
  declareRank,
  dimOf,
  iota,
  joinSizes,
  reshapeTo,
  shapeOf,
  sizeMath,
  swapAxes,
  zerosOfShape,
} from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';
import { GroupQueryAttentionOp } from './group-query-attention.js';

/** Which blocks see which, [layouts, blocks + 1, blocks], from compressed rows. The last row takes their padding. */
function denseLayouts(b: GraphBuilder, rowStarts: Value, columns: Value): Value {
  const layouts = dimOf(b, rowStarts, 0);
  const blocks = sizeMath(b, 'sub', dimOf(b, rowStarts, 1), 1);
  const rowEnds = b.unsqueeze(b.slice(rowStarts, [1], [Number.MAX_SAFE_INTEGER], [1]), [2]);
  const hasEnded = castTo(b, b.lessOrEqual(rowEnds, iota(b, dimOf(b, columns, 1))), 'int64');
  const rows = b.reduceSum(hasEnded, [1], { keepdims: false });
  const cells = b.add(b.mul(rows, blocks), b.max([columns, 0]));
  const height = sizeMath(b, 'add', blocks, 1);
  const none = zerosOfShape(b, joinSizes(b, [layouts, sizeMath(b, 'mul', height, blocks)]), 'int32');
  const marked = b.scatterElements(none, cells, b.expand(b.constant(1, 'int32'), shapeOf(b, cells)), { axis: 1 });
  return reshapeTo(b, b.greater(marked, 0), [layouts, height, blocks]);
}

/** Causal attention in which each block of queries sees only some blocks of keys, as in Phi-3-small. */
export class SparseAttentionOp extends Op<typeof SparseAttentionOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'SparseAttention',
    inputs: [
      ...(['query: T', 'key?: T', 'value?: T', 'pastKey: T', 'pastValue: T', 'rowStarts: M', 'columns: M'] as const),
      ...(['totalLength: M', 'lengths: M', 'cos?: T', 'sin?: T'] as const),
    ],
    outputs: ['y: T', 'presentKey: T', 'presentValue: T'],
    attributes: {
      num_heads: attribute.int(REQUIRED),
      kv_num_heads: attribute.int(REQUIRED),
      sparse_block_size: attribute.int(REQUIRED),
      scale: attribute.float(0),
      do_rotary: attribute.flag(false),
      rotary_interleaved: attribute.flag(false),
    },
  });

  /** [batch, heads, tokens, keys]. The heads take the layouts by turns. */
  private visible(b: GraphBuilder, inputs: Inputs<SparseAttentionOp>): Value {
    const { numHeads, sparseBlockSize: blockSize } = this.attrs;
    if (blockSize < 1) fail('INVALID_ATTRIBUTE', `"sparse_block_size" must be 1 or more, not ${blockSize}.`);
    const long = (x: Value) => castTo(b, x, 'int64');
    const layouts = denseLayouts(b, long(declareRank(inputs.rowStarts, 2)), long(declareRank(inputs.columns, 2)));
    const tokens = dimOf(b, declareRank(inputs.query, 3), 1);
    const ends = b.reshape(long(inputs.lengths), [-1, 1]);
    // The padding at the end of a prompt stands where the last token does.
    const queries = b.min([b.add(b.max([b.sub(ends, tokens), 0]), iota(b, tokens)), b.sub(ends, 1)]);
    const keys = iota(b, b.reshape(long(inputs.totalLength), [1]));
    const ofHeads = b.gather(layouts, b.mod(iota(b, numHeads), dimOf(b, layouts, 0)));
    const ofQueries = b.gather(ofHeads, b.div(queries, blockSize), { axis: 1 });
    return swapAxes(b, b.gather(ofQueries, b.div(keys, blockSize), { axis: 3 }), 0, 1);
  }

  /** The sparsity is only a mask here, so it saves no work. */
  override expand(b: GraphBuilder, inputs: Inputs<SparseAttentionOp>): readonly Value[] {
    const { query, key, value, pastKey, pastValue, totalLength, lengths, cos, sin } = inputs;
    const { sparseBlockSize: _, ...shared } = this.attrs;
    const bias = maskBias(b, this.visible(b, inputs), query.dtype);
    const operands = [query, key, value, pastKey, pastValue, b.sub(lengths, 1), totalLength, cos, sin, undefined, bias];
    return b.append(new GroupQueryAttentionOp(shared), operands, 3);
  }
}
