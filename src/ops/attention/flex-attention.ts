import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type DType, dtypeOfCode, FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Graph, graphAttribute, type Inputs, Op, type Value } from '../../ir/graph.js';
import { repeat } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { expectInputs } from '../control/subgraph.js';
import { castTo } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { scoresOf, weigh } from './heads.js';

const usualPrecision = (q: Value | undefined): DType => (q?.dtype === 'float64' ? 'float64' : 'float32');

/** Attention with subgraphs that change the scores, or the weights that the softmax makes of them. */
export class FlexAttentionOp extends Op<typeof FlexAttentionOp.definition> {
  static readonly definition = define({
    domain: 'ai.onnx.preview',
    type: 'FlexAttention',
    since: [1],
    inputs: ['q: T', 'k: T', 'v: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: {
      score_mod: graphAttribute(),
      prob_mod: graphAttribute(),
      scale: attribute.float(),
      softmax_precision: attribute.dtype(),
    },
    method: false,
  });

  static subgraphInputs({ inputs, attributes }: FileNode, declared: readonly ValueType[]): ValueType[] {
    const dtype = dtypeOfCode(Number(attributes.softmax_precision)) ?? usualPrecision(inputs[0]);
    return declared.map(() => tensorType(dtype, repeat(null, 4)));
  }

  override expand(b: GraphBuilder, { q, k, v, all }: Inputs<FlexAttentionOp> & { all: readonly Value[] }): Value[] {
    const { scoreMod, probMod, scale, softmaxPrecision = usualPrecision(q) } = this.attrs;
    const modified = (x: Value, graph: Graph | undefined) => {
      if (!graph) return x;
      expectInputs(graph, 1);
      const [result] = b.inline(graph, [x, ...this.capturedBy(graph, all)]);
      return result ?? fail('INVALID_GRAPH', 'its subgraph must give a tensor.');
    };
    const scores = modified(castTo(b, scoresOf(b, q, k, scale), softmaxPrecision), scoreMod);
    return [castTo(b, weigh(b, modified(b.softmax(scores), probMod), v), q.dtype)];
  }
}
