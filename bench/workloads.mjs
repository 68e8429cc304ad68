// The models, and the data that both sides of a contest get.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Random } from '../dist/ir/random.js';
import { GraphBuilder, loadModel, saveModel } from '../dist/node.js';
import { decodeTensor } from '../dist/onnx/tensors.js';

export const here = (path) => fileURLToPath(new URL(path, import.meta.url));
export const PYTHON = process.env.PYTHON ?? 'python3';

export const scratch = mkdtempSync(join(tmpdir(), 'onnxgrad-bench-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
let fileCount = 0;

/** Integers are drawn below `bound`. */
function feed(type, dims, { bound, constant } = {}) {
  const random = new Random(fileCount);
  const length = dims.reduce((size, dim) => size * dim, 1);
  const data =
    type === 'float32'
      ? Float32Array.from({ length }, () => random.normal())
      : BigInt64Array.from({ length }, () => BigInt(constant ?? random.below(bound)));
  const file = join(scratch, `${fileCount++}.bin`);
  writeFileSync(file, data);
  return { type, dims, file };
}

const images =
  (classes, ...sample) =>
  (batch) => ({
    inputs: { input: feed('float32', [batch, ...sample]) },
    target: () => feed('int64', [batch], { bound: classes }),
  });

const characters = (...dims) => ({
  inputs: { input_ids: feed('int64', dims, { bound: 65 }) },
  target: () => feed('int64', dims, { bound: 65 }),
});

const DATA = {
  mlp: images(10, 784),
  cnn: images(10, 1, 28, 28),
  resnet18: images(1000, 3, 224, 224),
  mobilenet_v2: images(1000, 3, 224, 224),
  tinygpt: characters,
  longgpt: characters,
  minilm: (...dims) => ({
    inputs: { input_ids: feed('int64', dims, { bound: 30522 }), attention_mask: feed('int64', dims, { constant: 1 }) },
    target: () => feed('float32', [...dims, 384]),
  }),
};

export function exported(model) {
  const path = here(`.models/${model}.onnx`);
  if (!existsSync(path)) {
    mkdirSync(here('.models'), { recursive: true });
    execFileSync(PYTHON, [here('python/export.py'), here('.models'), model], {
      stdio: ['ignore', 'ignore', 'inherit'],
    });
  }
  return path;
}

export function inference(model, ...size) {
  return {
    title: `${model} ${size.join('×')}`,
    make: () => ({ model, path: exported(model), feeds: DATA[model](...size).inputs }),
  };
}

export function training(model, ...size) {
  const make = () => {
    const { inputs, target } = DATA[model](...size);
    return {
      model,
      path: exported(model),
      feeds: { ...inputs, target: target() },
      learningRate: 1e-4,
      checkedSteps: 3,
    };
  };
  return { title: `${model} ${size.join('×')}`, make };
}

/** An input times a weight. */
export function product(rows, depth, columns) {
  async function make() {
    const b = new GraphBuilder();
    const path = join(scratch, `${fileCount++}.onnx`);
    const weight = b.parameter('w', { dims: [depth, columns], init: 'xavier' });
    await saveModel(b.build({ y: b.matMul(b.input('x', 'float32', [rows, depth]), weight) }), path);
    return { path, feeds: { x: feed('float32', [rows, depth]) } };
  }
  return { title: `MatMul ${rows}×${depth}×${columns}`, make };
}

/** A product of two inputs, one of which may be stored transposed. Only its kernels are timed, packing included. */
export function bareProduct(rows, depth, columns, transposed) {
  async function make() {
    const b = new GraphBuilder();
    const feeds = {};
    const operand = (name, dims) => {
      feeds[name] = feed('float32', name === transposed ? dims.toReversed() : dims);
      const x = b.input(name, 'float32', feeds[name].dims);
      return name === transposed ? b.transpose(x) : x;
    };
    const path = join(scratch, `${fileCount++}.onnx`);
    await saveModel(b.build({ y: b.matMul(operand('a', [rows, depth]), operand('b', [depth, columns])) }), path);
    return { path, feeds, transposed, timesKernels: true };
  }
  return { title: `${{ a: 'AᵀB', b: 'ABᵀ' }[transposed] ?? 'AB'} ${rows}×${depth}×${columns}`, make };
}

/** A folder in the layout of ONNX's backend tests, on its own first inputs. */
export function testCase(folder, title) {
  async function make() {
    const path = join(folder, 'model.onnx');
    const feeds = (await loadModel(path)).inputs.map(({ name }, position) => {
      const { type, dims, data } = decodeTensor(
        readFileSync(join(folder, 'test_data_set_0', `input_${position}.pb`)),
      ).tensor;
      const file = join(scratch, `${fileCount++}.bin`);
      writeFileSync(file, data);
      return [name, { type, dims, file }];
    });
    return { path, feeds: Object.fromEntries(feeds), fallback: true };
  }
  return { title, make };
}
