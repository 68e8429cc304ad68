// A small network, and rows for it.
import { GraphBuilder, layers, Tensor } from 'onnxgrad';

export const floats = (dims, at) =>
  new Tensor(
    'float32',
    Float32Array.from({ length: dims.reduce((a, b) => a * b, 1) }, (_, i) => at(i)),
    dims,
  );

export const integers = (length, at) =>
  new Tensor(
    'int64',
    BigInt64Array.from({ length }, (_, i) => BigInt(at(i))),
    [length],
  );

/** `between` changes the hidden layer. */
export function network({ seed = 1, batch = 'batch', between = (_, x) => x } = {}) {
  const b = new GraphBuilder({ seed });
  const x = b.input('x', 'float32', [batch, 4]);
  const hidden = between(b, b.tanh(layers.dense(b, 'hidden', x, { units: 6 })));
  return b.build({ logits: layers.dense(b, 'head', hidden, { units: 3 }), features: hidden });
}

/** In batches of 8, the 25 rows leave a last one of a single row. */
export const rows = (count = 25, from = 0) => ({
  x: floats([count, 4], (i) => Math.sin(1.7 * (i + 4 * from) ** 1.1)),
  label: integers(count, (i) => ((i + from) * 7 + ((i + from) >> 2)) % 3),
});

export const listsOf = (tensors) =>
  Object.fromEntries(Array.from(tensors, ([name, { data }]) => [name, Array.from(data, Number)]));

export const weightsOf = async (trainer, options) => listsOf((await trainer.snapshot(options)).parameters);
