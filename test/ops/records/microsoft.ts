import { tensor } from '../../../src/node.js';
import { fileNode } from '../file-node.js';
import { floats, type OpRecord } from '../record.js';

const ints = (values, type = 'int32') => tensor(values, type);
const f = (...dims) => floats(dims, -1, 1);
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

  node('RotaryEmbedding', 'from an offset', [f(2, 3, 8), ints([2], 'int64'), f(6, 2), f(6, 2)]),
  node('RotaryEmbedding', 'of heads', [f(1, 2, 3, 4), ints([[4, 0, 2]], 'int64'), f(6, 2), f(6, 2)], { interleaved: 1 }),
  node('RotaryEmbedding', 'in part', [f(1, 2, 12), ints([[4, 1]], 'int64'), f(6, 2), f(6, 2)], { ...two, rotary_embedding_dim: 4 }),
];
