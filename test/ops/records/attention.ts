import { tensor } from '../../../src/node.js';
import { AttentionOp } from '../../../src/ops/attention/attention.js';
import { LinearAttentionOp } from '../../../src/ops/attention/linear-attention.js';
import { fileNode } from '../file-node.js';
import { floats, type OpRecord } from '../record.js';

const ints = (values) => tensor(values, 'int64');
const zeros = (tokens) => tensor([[Array.from({ length: tokens }, () => [0])]]);
const grouped = [floats([2, 4, 2, 2]), floats([2, 2, 3, 2]), floats([2, 2, 3, 3])];
const packed = [floats([2, 2, 8]), floats([2, 2, 4], -0.7, 0.7), floats([2, 2, 6])];
const heads = { qNumHeads: 4, kvNumHeads: 2 };

// biome-ignore format: a record reads best on few lines
export const records: OpRecord[] = [
  { op: 'Attention', title: 'by example', inputs: [tensor([[[[0], [0]]]]), tensor([[[[1], [2]]]]), tensor([[[[2], [6]]]])],
    build: (b, q, k, v) => b.attention(q, k, v, { isCausal: true }), expected: [[[[2], [4]]]] },
  { op: 'Attention', title: 'with groups, a cap and a mask', inputs: [...grouped, floats([2, 3])],
    build: (b, q, k, v, mask) => b.attention(q, k, v, mask, { softcap: 2 }) },
  { op: 'Attention', title: 'with key lengths and a short mask', inputs: [...grouped, floats([2, 2]), ints([2, 1])],
    build: (b, q, k, v, mask, lengths) => b.attention(q, k, v, mask, undefined, undefined, lengths) },
  { op: 'Attention', title: 'by example, of a query that sees no key', inputs: [zeros(2), zeros(2), tensor([[[[2], [6]]]]), tensor([[false, false], [true, true]])],
    build: (b, ...inputs) => b.attention(...inputs), expected: [[[[0], [4]]]] },
  { op: 'Attention', title: 'padded on the left', inputs: [...grouped, tensor([[[[false, true, true], [false, true, true]]], [[[true, true, true], [true, true, true]]]])],
    build: (b, ...inputs) => b.attention(...inputs, { isCausal: true }) },
  { op: 'Attention', title: 'by example, at the end of a cache', inputs: [zeros(2), zeros(4), tensor([[[[2], [4], [9], [50]]]]), ints([3])],
    build: (b, q, k, v, lengths) => b.attention(q, k, v, undefined, undefined, undefined, lengths, { isCausal: true }), expected: [[[[3], [5]]]] },
  { op: 'Attention', title: 'by example, in a window', inputs: [zeros(4), zeros(4), tensor([[[[2], [4], [9], [5]]]])],
    build: (b, q, k, v) => b.attention(q, k, v, { leftWindowSize: 1, rightWindowSize: 1 }), expected: [[[[3], [5], [6], [7]]]] },
  { op: 'Attention', title: 'with a short mask that broadcasts', inputs: [...grouped, floats([2, 1])],
    build: (b, ...inputs) => b.attention(...inputs) },
  { op: 'Attention', title: 'packed, with a past', inputs: [...packed, floats([2, 2, 1, 2]), floats([2, 2, 1, 3])],
    build: (b, q, k, v, ...past) =>
      b.append(new AttentionOp({ ...heads, isCausal: true, qkMatmulOutputMode: 3 }), [q, k, v, undefined, ...past], 4) },

  { op: 'ai.onnx.preview.FlexAttention', inputs: [...grouped, floats([2, 3])],
    build: (b, q, k, v, bias) => {
      const scores = { kind: 'tensor', dtype: 'float32', shape: [null, null, null, null] };
      const score_mod = b.subgraph([scores], (b, [x]) => [b.add(x, bias)]);
      const prob_mod = b.subgraph([scores], (b, [x]) => [b.mul(x, x)]);
      return fileNode(b, 'ai.onnx.preview.FlexAttention', [q, k, v], { score_mod, prob_mod, softmax_precision: 1 });
    } },

  { op: 'LinearAttention', title: 'by example', inputs: [tensor([[[1], [2]]]), tensor([[[3], [1]]]), tensor([[[1], [2]]])],
    build: (b, q, k, v) => b.linearAttention(q, k, v, { qNumHeads: 1, kvNumHeads: 1, updateRule: 'linear' }),
    expected: [[[3], [10]]] },
  { op: 'LinearAttention', title: 'with more heads of values, and all states', inputs: [floats([1, 3, 2]), floats([1, 3, 2]), floats([1, 3, 4])],
    build: (b, ...inputs) => b.append(new LinearAttentionOp({ qNumHeads: 1, kvNumHeads: 1, vNumHeads: 2, updateRule: 'linear' }), inputs, 3) },
  ...[2, 4].map((width) => ({ op: 'LinearAttention', title: `with ${width} decays`,
    inputs: [...packed, floats([2, 2, 2, 3]), floats([2, 2, width], -1, 0), floats([2, 2, width === 2 ? 1 : 2], 0, 1)],
    build: (b, ...inputs) => b.linearAttention(...inputs, heads) })),

  { op: 'RotaryEmbedding', title: 'by example', inputs: [tensor([[[[1, 2, 3]]]]), tensor([[[0]]]), tensor([[[1]]])],
    build: (b, x, cos, sin) => b.rotaryEmbedding(x, cos, sin, { rotaryEmbeddingDim: 2 }), expected: [[[[-2, 1, 3]]]] },
  { op: 'RotaryEmbedding', inputs: [floats([2, 2, 3, 4]), floats([2, 3, 2]), floats([2, 3, 2])],
    build: (b, x, cos, sin) => b.rotaryEmbedding(x, cos, sin) },
  { op: 'RotaryEmbedding', title: 'packed and interleaved', inputs: [floats([1, 2, 12]), floats([4, 2]), floats([4, 2]), ints([[3, 1]])],
    build: (b, ...inputs) => b.rotaryEmbedding(...inputs, { numHeads: 2, interleaved: true, rotaryEmbeddingDim: 4 }) },

  { op: 'TensorScatter', title: 'by example', inputs: [tensor([[1, 2, 3]]), tensor([[8, 9]]), ints([2])],
    build: (b, ...inputs) => b.tensorScatter(...inputs, { axis: 1, mode: 'circular' }), expected: [[9, 2, 8]] },
  { op: 'TensorScatter', inputs: [floats([2, 4, 2]), floats([2, 2, 2]), ints([2, 0])],
    build: (b, ...inputs) => b.sin(b.tensorScatter(...inputs)) },
];
