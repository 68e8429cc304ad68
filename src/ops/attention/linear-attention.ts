import { attribute, REQUIRED, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import {
  castTo,
  declareRank,
  declareShape,
  dimOf,
  joinSizes,
  reshapeTo,
  type Size,
  shapeOf,
  sizeMath,
  swapAxes,
  widened,
  zerosOfShape,
} from '../core/shape-tools.js';
import { evenShare, scaleOf, unpackHeads } from './heads.js';

export const RECURRENCE_ATTRIBUTES = {
  // A hint for kernels that work in chunks. It does not change the result.
  chunk_size: attribute.int(64),
  scale: attribute.float(0),
  update_rule: attribute.oneOf('linear', 'gated', 'delta', 'gated_delta')('gated_delta'),
};

/** All in the type that they are computed in. */
export interface Recurrence {
  /** [batch, tokens, heads, size]. The values have a head for each state, and the keys may have fewer. */
  readonly q: Value;
  readonly k: Value;
  readonly v: Value;
  /** [batch, states, key size, value size]. */
  readonly past: Value | undefined;
  /** [batch, tokens, states, 1 or key size]. */
  readonly decay: Value | undefined;
  /** [batch, tokens, states or 1]. */
  readonly beta: Value | undefined;
}

/** Each head of [batch, tokens, heads, size] as many times in a row as makes `heads`. */
export function repeatHeads(b: GraphBuilder, x: Value, heads: Size): Value {
  const times = evenShare(b, heads, dimOf(b, x, 2));
  if (times === 1) return x;
  const repeated = b.expand(b.unsqueeze(x, [3]), joinSizes(b, [times, 1]));
  return reshapeTo(b, repeated, [shapeOf(b, x, 0, 2), heads, dimOf(b, x, 3)]);
}

/**
 * Every token writes to each state and then reads from it, with one query or several. Gives the results as
 * [batch, tokens, heads, value size], the last states, and with `keepsStates` those after each token.
 */
export function recur(
  b: GraphBuilder,
  { q, k, v, past, decay, beta }: Recurrence,
  { scale, updateRule }: { readonly scale: number; readonly updateRule: string },
  keepsStates: boolean,
): { y: Value; present: Value; states?: Value } {
  const expectGate = (gate: Value | undefined, name: string, isUsed: boolean) => {
    if (isUsed === !gate)
      fail('INVALID_GRAPH', `the update rule "${updateRule}" ${gate ? 'takes no' : 'needs a'} ${name}.`);
  };
  expectGate(decay, 'decay', updateRule.includes('gated'));
  expectGate(beta, 'beta', updateRule.includes('delta'));
  const heads = dimOf(b, v, 2);
  const keySize = dimOf(b, k, 3);
  const valueSize = dimOf(b, v, 3);
  if (past) declareShape(past, [null, v.shape[2], k.shape[3], v.shape[3]]);
  const first = past ?? zerosOfShape(b, joinSizes(b, [dimOf(b, q, 0), heads, keySize, valueSize]), k.dtype);

  // All are [batch, tokens, heads, rows, columns], so that a step is a few matrix products.
  const asRow = (x: Value) => b.unsqueeze(x, [3]);
  const queries = reshapeTo(b, q, [shapeOf(b, q, 0, 2), heads, evenShare(b, dimOf(b, q, 2), heads), keySize]);
  const scaled = b.mul(queries, scaleOf(b, queries, scale || undefined));
  const kept = decay && b.unsqueeze(b.exp(decay), [4]);
  const rates = beta && b.unsqueeze(beta, [3, 4]);
  const inputs = [scaled, asRow(repeatHeads(b, k, heads)), asRow(v), kept, rates].filter((x) => x !== undefined);

  const { carried, outputs } = b.scan({ inputs, carried: [first], axis: 1 }, (step, [before], slices) => {
    const [query, key, value] = slices;
    const decayed = kept ? step.mul(before, slices[3]) : before;
    const written = rates ? step.mul(slices[inputs.length - 1], step.sub(value, step.matMul(key, decayed))) : value;
    const state = step.add(decayed, step.mul(swapAxes(step, key), written));
    const read = step.matMul(query, state);
    return { carried: [state], outputs: keepsStates ? [read, state] : [read] };
  });
  return { y: reshapeTo(b, outputs[0], [shapeOf(b, q, 0, 3), valueSize]), present: carried[0], states: outputs[1] };
}

/** Each head has a state of [key size, value size], which every token writes to and then reads from. */
export class LinearAttentionOp extends Op<typeof LinearAttentionOp.definition> {
  static readonly definition = define({
    type: 'LinearAttention',
    since: [27, 29],
    inputs: ['q: T', 'k: T', 'v: T', 'past?: S', 'decay?: T', 'beta?: T'],
    outputs: ['y: T', 'present: S', 'states?: S'],
    types: { T: FLOAT, S: FLOAT },
    attributes: {
      ...RECURRENCE_ATTRIBUTES,
      kv_num_heads: attribute.int(REQUIRED),
      q_num_heads: attribute.int(REQUIRED),
      v_num_heads: since(29, attribute.int(0)),
    },
  });

  override lowestOpset(): number {
    return this.outputs.length > 2 ? 29 : 27;
  }

  override expand(b: GraphBuilder, { q, k, v, past, decay, beta }: Inputs<LinearAttentionOp>): Value[] {
    const { qNumHeads, kvNumHeads, vNumHeads } = this.attrs;
    if (vNumHeads < 0 || (vNumHeads > 0 && qNumHeads !== kvNumHeads)) {
      fail('INVALID_ATTRIBUTE', 'v_num_heads must be 0, or positive with as many heads of queries as of keys.');
    }
    const stateHeads = vNumHeads || kvNumHeads;
    const resultHeads = vNumHeads || qNumHeads;
    const asHeads = (x: Value, heads: number) => unpackHeads(b, widened(b, x), heads);
    const keys = asHeads(k, kvNumHeads);
    const recurrence = {
      q: repeatHeads(b, asHeads(q, qNumHeads), resultHeads),
      k: keys,
      v: asHeads(v, stateHeads),
      past: past && castTo(b, past, keys.dtype),
      decay: decay && asHeads(decay, stateHeads),
      beta: beta && widened(b, declareRank(beta, 3)),
    };
    const { y, present, states } = recur(b, recurrence, this.attrs, this.outputCount === 3);
    const packed = reshapeTo(b, y, [shapeOf(b, q, 0, 2), sizeMath(b, 'mul', resultHeads, dimOf(b, y, 3))]);
    const stateType = (past ?? q).dtype;
    return [
      castTo(b, packed, q.dtype),
      castTo(b, present, stateType),
      ...(states ? [castTo(b, states, stateType)] : []),
    ];
  }
}
