import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import {
  castTo,
  dimOf,
  expectShape,
  joinSizes,
  reshapeTo,
  shapeOf,
  sizeMath,
  swapAxes,
  widened,
  withRank,
  zerosOfShape,
} from '../core/shape-tools.js';
import { evenShare, scaleOf, unpackHeads } from './heads.js';

/** Each head has a state of [key size, value size], which every token writes to and then reads from. */
export class LinearAttentionOp extends Op<typeof LinearAttentionOp.definition> {
  static readonly definition = define({
    type: 'LinearAttention',
    since: [27],
    inputs: ['q: T', 'k: T', 'v: T', 'past?: S', 'decay?: T', 'beta?: T'],
    outputs: ['y: T', 'present: S'],
    types: { T: FLOAT, S: FLOAT },
    attributes: {
      // A hint for kernels that work in chunks. It does not change the result.
      chunk_size: attribute.int(64),
      kv_num_heads: attribute.int(REQUIRED),
      q_num_heads: attribute.int(REQUIRED),
      scale: attribute.float(0),
      update_rule: attribute.oneOf('linear', 'gated', 'delta', 'gated_delta')('gated_delta'),
    },
  });

  override expand(b: GraphBuilder, { q, k, v, past, decay, beta }: Inputs<LinearAttentionOp>): Value[] {
    const { kvNumHeads: heads, qNumHeads, scale, updateRule } = this.attrs;
    for (const [input, name, word] of [
      [decay, 'decay', 'gated'],
      [beta, 'beta', 'delta'],
    ] as const) {
      if (updateRule.includes(word) === !input) {
        fail('INVALID_GRAPH', `the update rule "${updateRule}" ${input ? 'takes no' : 'needs a'} ${name}.`);
      }
    }
    // All are [batch, tokens, heads, rows, columns], so that a step is a few matrix products.
    const asRow = (x: Value) => b.unsqueeze(unpackHeads(b, widened(b, x), heads), [3]);
    const [keys, values] = [k, v].map(asRow);
    const [keySize, valueSize] = [keys, values].map((x) => dimOf(b, x, 4));
    const group = evenShare(b, qNumHeads, heads);
    const queries = reshapeTo(b, widened(b, withRank(q, 3)), [shapeOf(b, q, 0, 2), heads, group, keySize]);
    const kept = decay && swapAxes(b, b.exp(asRow(decay)));
    const rates = beta && b.unsqueeze(widened(b, withRank(beta, 3)), [3, 4]);
    if (past) expectShape(past, [null, heads, null, null]);
    const first = past
      ? castTo(b, withRank(past, 4), keys.dtype)
      : zerosOfShape(b, joinSizes(b, [dimOf(b, q, 0), heads, keySize, valueSize]), keys.dtype);
    const inputs = [b.mul(queries, scaleOf(b, queries, scale || undefined)), keys, values, kept, rates];
    const given = inputs.filter((input) => input !== undefined);

    const { carried, outputs } = b.scan({ inputs: given, carried: [first], axis: 1 }, (step, [before], slices) => {
      const [query, key, value] = slices;
      const decayed = kept ? step.mul(before, slices[3]) : before;
      const written = rates ? step.mul(slices[given.length - 1], step.sub(value, step.matMul(key, decayed))) : value;
      const state = step.add(decayed, step.mul(swapAxes(step, key), written));
      return { carried: [state], outputs: [step.matMul(query, state)] };
    });
    const y = reshapeTo(b, outputs[0], [shapeOf(b, q, 0, 2), sizeMath(b, 'mul', qNumHeads, valueSize)]);
    return [castTo(b, y, q.dtype), castTo(b, carried[0], (past ?? q).dtype)];
  }
}
