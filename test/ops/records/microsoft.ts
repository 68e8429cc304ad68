import { tensor } from '../../../src/node.js';
import { fileNode } from '../file-node.js';
import { bytes, fixed, floats, type OpRecord } from '../record.js';

const ints = (values, type = 'int32') => tensor(values, type);
const f = (...dims) => floats(dims, -1, 1);
const small = (...dims) => floats(dims, 0.01, 0.05);
const _ = undefined;

/** `outputs` lists the positions of those that are compared. */
function node(type, title, given, attributes = {}, outputs = [0]): OpRecord {
  const op = `com.microsoft.${type}`;
  const build = (b, ...values) => {
    const inputs = given.map((input) => input && values.shift());
    const results = fileNode(b, op, inputs, attributes, { outputCount: Math.max(...outputs) + 1 });
    return outputs.map((position) => results[position]);
  };
  return { op, title, inputs: given.filter(Boolean), build };
}

const layouts = [
  ints([
    [0, 1, 2, 4],
    [0, 1, 3, 5],
  ]),
  ints([
    [0, 1, 0, 2, -1],
    [0, 0, 1, 1, 2],
  ]),
];
const projected = [f(2, 3, 4), f(4, 12), f(12)];
const separate = [f(2, 3, 4), f(2, 2, 4), f(2, 2, 6)];
const two = { num_heads: 2 };
const groups = { num_heads: 4, kv_num_heads: 2 };
/** onnxruntime wants heads of 16 features to rotate. */
const tokens = (batch, count) => [f(batch, count, 64), f(batch, count, 32), f(batch, count, 32)];
const cache = (batch, length) => [f(batch, 2, length, 16), f(batch, 2, length, 16)];
const angles = [f(8, 8), f(8, 8)];
const three = [0, 1, 2];

// biome-ignore format: a record reads best on one line
export const records: OpRecord[] = [
  node('Gelu', '', [f(2, 3)]),
  node('BiasGelu', '', [f(2, 3), f(3)]),
  node('FastGelu', '', [f(2, 3), f(3)]),
  node('QuickGelu', '', [f(2, 3)]),
  node('FusedMatMul', '', [f(2, 3, 4), f(2, 5, 3)], { alpha: 0.5, transA: 1, transB: 1 }),
  node('FusedMatMul', 'with batches moved', [f(3, 2, 4), f(5, 2, 4)], { transBatchA: 1, transBatchB: 1, transB: 1 }),
  node('FusedGemm', '', [f(2, 3), f(4, 3), f(4)], { transB: 1, alpha: 2, activation: 'LeakyRelu', activation_alpha: 0.25 }),
  node('SkipLayerNormalization', '', [f(2, 3, 4), f(2, 3, 4), f(4), f(4), f(4)], { epsilon: 0.125 }, [0, 3]),
  node('SkipLayerNormalization', 'with a shared skip', [f(2, 3, 4), f(3, 4), f(4)]),
  node('SkipSimplifiedLayerNormalization', '', [f(2, 3, 4), f(2, 3, 4), f(4), f(4)], { epsilon: 0.125 }, [0, 3]),
  node('EmbedLayerNormalization', '', [ints([[1, 4, 1]]), ints([[0, 1, 1]]), f(5, 4), f(4, 4), f(2, 4), f(4), f(4), ints([[1, 1, 0]])], {}, three),
  node('EmbedLayerNormalization', 'with positions', [ints([[1, 4], [0, 2]]), _, f(5, 4), f(4, 4), _, f(4), f(4), _, ints([[3, 1]])], {}, [0, 1]),

  node('Attention', 'with lengths', [...projected, ints([3, 1])], two),
  node('Attention', 'with ends and starts', [...projected, ints([3, 2, 1, 0])], two),
  node('Attention', 'with a mask of keys', [...projected, ints([[1, 1, 0], [0, 1, 1]])], { ...two, scale: 0.25, mask_filter_value: -2 }),
  node('Attention', 'with a full mask', [f(1, 2, 4), f(4, 12), f(12), ints([[[1, 0], [1, 1]]]), _, f(1, 2, 2, 2)], two),
  node('Attention', 'with wider values', [f(2, 3, 4), f(4, 14), f(14)], { ...two, qkv_hidden_sizes: [4, 4, 6] }),
  node('Attention', 'with a past', [...projected, ints([[0, 1, 1, 1], [1, 1, 1, 1]]), f(2, 2, 2, 1, 2)], { ...two, unidirectional: 1 }, [0, 1]),

  node('MultiHeadAttention', 'with biases', [...separate, f(14), ints([[1, 0], [1, 1]]), f(1, 2, 3, 2)], two),
  node('MultiHeadAttention', 'with lengths', [...separate, _, ints([1, 2])], two),
  node('MultiHeadAttention', 'with cached keys', [f(2, 3, 4), f(2, 2, 5, 2), f(2, 2, 5, 2), f(12)], two),
  node('MultiHeadAttention', 'with a past', [f(2, 2, 4), f(2, 2, 4), f(2, 2, 4), _, _, _, f(2, 2, 3, 2), f(2, 2, 3, 2)], { ...two, unidirectional: 1 }, three),
  node('MultiHeadAttention', 'all packed', [f(2, 3, 2, 3, 2)], two),
  node('MultiHeadAttention', 'keys packed with values', [f(2, 3, 4), f(2, 2, 2, 2, 2)], two),

  node('GroupQueryAttention', 'on a prompt', [...tokens(2, 3), _, _, ints([2, 2]), ints(3)], { ...groups, softcap: 2 }, three),
  node('GroupQueryAttention', 'on an empty past', [...tokens(1, 3), ...cache(1, 0), ints([2]), ints(3), ...angles], { ...groups, do_rotary: 1, smooth_softmax: -1 }, three),
  node('GroupQueryAttention', 'on samples of two lengths', [...tokens(2, 1), ...cache(2, 3), ints([3, 1]), ints(4), ...angles], { ...groups, do_rotary: 1, rotary_interleaved: 1 }, three),
  node('GroupQueryAttention', 'in a window', [...tokens(1, 2), ...cache(1, 3), ints([4]), ints(5)], { ...groups, local_window_size: 2 }, three),
  node('GroupQueryAttention', 'packed, in a large cache', [f(1, 1, 128), _, _, ...cache(1, 6), ints([2]), ints(3)], { ...groups, smooth_softmax: 1 }, three),
  node('GroupQueryAttention', 'with positions, a bias and sinks', [...tokens(1, 1), ...cache(1, 2), ints([2]), ints(3), ...angles, ints([[6]], 'int64'), f(1, 4, 1, 3), f(4)], { ...groups, do_rotary: 1 }, three),

  node('GroupQueryAttention', 'both ways', [...tokens(1, 2), ...cache(1, 1), ints([2]), ints(3)], { ...groups, causal: 0 }, three),
  node('GroupQueryAttention', 'on the cache of another layer', [f(1, 2, 64), f(1, 0, 32), f(1, 0, 32), ...cache(1, 3), ints([2]), ints(3), ...angles], { ...groups, do_rotary: 1 }, three),
  node('GroupQueryAttention', 'with positions on a prompt', [...tokens(1, 2), ...cache(1, 0), ints([1]), ints(2), ...angles, ints([[5, 2]], 'int64')], { ...groups, do_rotary: 1 }),
  node('GroupQueryAttention', 'in a cache of a window', [...tokens(1, 2), ...cache(1, 3), ints([4]), ints(5), _, _, _, f(1, 1, 2, 5)], { ...groups, local_window_size: 2, sliding_window_cache: 1 }, three),
  node('GroupQueryAttention', 'with norms', [...tokens(1, 2), _, _, ints([1]), ints(2), _, _, _, _, _, _, _, f(16), f(16)], { ...groups, q_norm_epsilon: 0.5 }),
  node('GroupQueryAttention', 'with lengths of queries', [...tokens(1, 1), ...cache(1, 4), ints([2]), ints(4), _, _, _, _, _, _, _, _, _, ints([1])], groups, three),
  ...[[8, 'int8', 16], [4, 'uint8', 8]].map(([bits, type, width]) => node('GroupQueryAttention', `in a cache of ${bits} bits`,
    [fixed(1, 1, 64), fixed(1, 1, 32), fixed(1, 1, 32), bytes(type, 1, 2, 2, width), bytes(type, 1, 2, 2, width), ints([2]), ints(3), _, _, _, _, _, tensor([0.11]), tensor([0.07])],
    { ...groups, k_quant_type: 'PER_TENSOR', v_quant_type: 'PER_TENSOR', kv_cache_bit_width: bits }, three)),
  node('MultiHeadAttention', 'causal, with more keys than queries', [f(1, 2, 4), f(1, 4, 4), f(1, 4, 4)], { ...two, unidirectional: 1 }),
  // The third token sees the first under one layout, and the second under the other.
  { ...node('SparseAttention', 'by example', [tensor([[[0, 0]]]), tensor([[[0]]]), tensor([[[10]]]), tensor([[[[0], [0], [0]]]]), tensor([[[[2], [4], [99]]]]), ...layouts, ints(3), ints([3])],
    { num_heads: 2, kv_num_heads: 1, sparse_block_size: 1 }), expected: [[[6, 7]]] },
  node('SparseAttention', 'on a prompt', [...tokens(1, 3), ...cache(1, 3), ...layouts, ints(3), ints([3]), ...angles], { ...groups, sparse_block_size: 1, do_rotary: 1 }, three),
  node('QAttention', '', [bytes('uint8', 2, 3, 4), bytes('int8', 4, 12), fixed(12), tensor(0.02), tensor(0.03), ints([3, 2]), tensor(20, 'uint8')], two),

  node('LinearAttention', 'with more heads of values', [f(1, 3, 2), f(1, 3, 2), f(1, 3, 6), f(1, 2, 2, 3), f(1, 3, 2), f(1, 3, 2)], { q_num_heads: 1, kv_num_heads: 2 }, [0, 1]),
  { ...node('LinearAttention', 'with a window of states', [tensor([[[1], [1]]]), tensor([[[3], [1]]]), tensor([[[1], [2]]])], { q_num_heads: 1, kv_num_heads: 1, update_rule: 'linear', state_window: 3 }, [1]),
    expected: [[[[[0]]]], [[[[3]]]], [[[[5]]]]] },
  node('GatedDeltaNet', 'with its gates', [f(1, 2, 1, 4), f(1, 2, 1, 4), f(1, 2, 2, 3), _, f(1, 2, 2), f(1, 2, 2), f(1, 2, 3, 4), f(2), f(2)], { qk_l2_norm: 1, gate_activation: 'softplus', beta_activation: 'sigmoid' }, [0, 1]),
  node('GatedDeltaNet', 'packed', [f(4, 14), _, _, _, f(4, 2, 4), f(4, 2), f(2, 2, 3, 4), f(2), f(8)], { gate_activation: 'sigmoid' }, [0, 1]),
  node('LinearAttentionGate', '', [f(1, 3, 2), f(2), f(2), f(1, 3, 2)], {}, [0, 1]),
  node('GatedRMSNorm', '', [f(1, 2, 6), f(3), f(1, 2, 6)]),
  { ...node('CausalConvWithState', '', [f(2, 3, 4), f(3, 1, 3), f(3), f(2, 3, 2)], { activation: 'silu', state_channels_last: -1 }, [0, 1]), staticInputs: [1] },
  { ...node('CausalConvWithState', 'with a window of states', [f(1, 2, 2, 2), f(4, 1, 2), _, f(3, 1, 2, 2, 2)], { dilation: 2, channels_last: 1, state_window: 3 }, [0, 1]), staticInputs: [1] },

  // One token fetches its experts, and three go through all of them.
  ...[1, 3].flatMap((count) => [
    node('MoE', `with SwiGLU on ${count}`, [f(count, 4), f(count, 3), f(3, 6, 4), f(3, 6), f(3, 4, 3), f(3, 4)], { k: 2, normalize_routing_weights: 1, activation_type: 'swiglu', swiglu_fusion: 1, activation_alpha: 1.7, activation_beta: 1, swiglu_limit: 0.8 }),
    node('QMoE', `by rows on ${count}`, [f(count, 16), f(count, 3), bytes('uint8', 3, 32, 8), small(3, 32), f(3, 32), bytes('uint8', 3, 16, 8), small(3, 16), f(3, 16)], { k: 2, activation_type: 'swiglu', swiglu_fusion: 1 }),
    node('QMoE', `by blocks on ${count}`, [f(1, count, 32), f(count, 3), bytes('uint8', 3, 64, 16), small(3, 64, 2), _, bytes('uint8', 3, 32, 16), small(3, 32, 2), _, _, _, _, bytes('uint8', 3, 64, 1), bytes('uint8', 3, 32, 1), _, floats([count, 3], 0.2, 1)], { k: 2, activation_type: 'swiglu', swiglu_fusion: 1, block_size: 16, normalize_routing_weights: count === 1 ? 1 : 0 }),
  ]),
  ...['relu', 'gelu', 'silu', 'identity'].map((activation) => node('MoE', `with ${activation}`, [f(1, 3, 4), f(3, 3), f(3, 2, 4), _, f(3, 4, 2)], { k: 2, activation_type: activation })),
  node('QEmbedLayerNormalization', '', [ints([[2, 0]]), ints([[1, 0]]), ...[[3, 4], [2, 4], [2, 4], [4], [4]].map((dims) => bytes('uint8', ...dims)), ints([[1, 0]]),
    ...[0.01, 0.02, 0.03, 0.04, 0.05].map((scale) => tensor(scale)), ...[100, 110, 120, 130, 140].map((zero) => tensor(zero, 'uint8'))], {}, [0, 1]),
  { ...node('Inverse', 'by example', [tensor([[0, 2], [4, 2]])]), expected: [[-0.25, 0.25], [0.5, 0]] },
  { op: 'com.microsoft.Inverse', inputs: [f(2, 3, 3)],
    build: (b, x) => fileNode(b, 'com.microsoft.Inverse', [b.add(x, [[0, 3, 0], [0, 0, 3], [3, 0, 0]])]) },
  ...['sqeuclidean', 'euclidean'].map((metric) => node('CDist', metric, [f(3, 4), f(2, 4)], { metric })),
  node('Trilu', '', [f(3, 3)], { upper: 0 }),
  node('GridSample', '', [f(1, 1, 3, 3), f(1, 2, 2, 2)], { mode: 'bicubic' }),
  ...Object.entries({
    'by pattern': { tokenexp: 'a|ab|[c-z]+', mincharnum: 2 },
    'by separators': { separators: [' +', 'c'], mark: 1 },
    'by characters': { separators: [''] },
  }).map(([title, attributes]) => node('Tokenizer', title, [tensor(['ab abc  déjà vu', '', 'a😀b xyz'])], { mark: 0, mincharnum: 1, pad_value: '#', ...attributes })),
  node('GatedAdd', '', [f(2, 3), f(2, 3), f(2, 1)]),

  ...[0, 1].map((layout) => node('MRotaryEmbedding', `in layout ${layout}`, [f(1, 2, 16), ints([[[0, 1]], [[2, 3]], [[5, 4]]], 'int64'), f(6, 4), f(6, 4)], { ...two, mrope_section: [2, 1, 1], mrope_layout: layout, scale: 0.5 })),
  node('RotaryEmbedding', 'from an offset', [f(2, 3, 8), ints([2], 'int64'), f(6, 2), f(6, 2)]),
  node('RotaryEmbedding', 'of heads', [f(1, 2, 3, 4), ints([[4, 0, 2]], 'int64'), f(6, 2), f(6, 2)], { interleaved: 1 }),
  node('RotaryEmbedding', 'in part', [f(1, 2, 12), ints([[4, 1]], 'int64'), f(6, 2), f(6, 2)], { ...two, rotary_embedding_dim: 4 }),
];
