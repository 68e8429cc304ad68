// Who is timed against whom, on what.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { realSuites } from './real/suites.mjs';
import { WITH_GCC } from './with-gcc.mjs';
import { bareProduct, here, inference, PYTHON, product, testCase, training } from './workloads.mjs';

const inNode = (runner, backend, flags = []) => ({
  command: [process.execPath, ...flags, here(`runners/${runner}.mjs`)],
  backend,
});
export const onnxgrad = (backend, flags) => inNode('onnxgrad', backend, flags);
export const ORT_NODE = { name: 'onnxruntime-node', ...inNode('onnxruntime', 'cpu') };
const ORT_WEB = { name: 'onnxruntime-web', ...inNode('onnxruntime', 'wasm') };
const inChromium = (library) => ({ ...inNode('chromium', 'wasm'), library });

/** So that glibc keeps PyTorch's large tensors, and does not hand them back to the system after each step. */
export const KEEP_MEMORY = { MALLOC_MMAP_THRESHOLD_: String(2 ** 32), MALLOC_TRIM_THRESHOLD_: String(2 ** 33) };

export const STEPS = [
  training('mlp', 128),
  training('cnn', 64),
  training('tinygpt', 16, 64),
  training('minilm', 8, 64),
];
const ODD_STEPS = [training('mlp', 45), training('cnn', 37), training('tinygpt', 13, 45), training('minilm', 7, 37)];
const RUNS = [inference('mlp', 1), inference('resnet18', 1), inference('mobilenet_v2', 1), inference('minilm', 1, 128)];
const ODD_RUNS = [
  inference('mlp', 45),
  inference('resnet18', 3),
  inference('mobilenet_v2', 3),
  inference('minilm', 1, 37),
  product(45, 333, 37),
];

/** What a MiniLM step on 512 tokens does for each shape of layer: the result, and the gradients of its input and its weight. */
const PRODUCTS = [
  [384, 384],
  [384, 1536],
  [1536, 384],
].flatMap(([inputs, outputs]) => [
  bareProduct(512, inputs, outputs),
  bareProduct(512, outputs, inputs, 'b'),
  bareProduct(inputs, 512, outputs, 'a'),
]);
const BLAS = { name: "PyTorch's BLAS", command: [PYTHON, here('python/product.py')] };

export function suites({ eager, cases }) {
  const torch = (backend) => ({
    name: 'PyTorch',
    command: [PYTHON, here('python/runner.py')],
    env: KEEP_MEMORY,
    backend,
    compile: !eager,
  });
  const [native, wasm, webgpu] = ['native', 'wasm', 'webgpu'].map((backend) => onnxgrad(backend));
  // Node 20 has relaxed SIMD behind a flag, and later ones by default.
  const relaxed = onnxgrad('wasm', process.versions.node.startsWith('20.') ? ['--experimental-wasm-relaxed-simd'] : []);
  const folders = cases ? readdirSync(cases).map((name) => testCase(join(cases, name), name)) : [];
  return {
    ...realSuites(torch('cpu')),
    matmul: [
      { us: native, peer: ORT_NODE, work: [product(512, 512, 512)] },
      { us: wasm, peer: ORT_WEB, work: [product(512, 512, 512)] },
    ],
    products: [{ us: native, peer: BLAS, work: PRODUCTS }],
    long: [
      { us: native, peer: torch('cpu'), work: [1024, 2048, 4096].map((length) => training('longgpt', 1, length)) },
    ],
    train: [{ us: native, peer: torch('cpu'), work: STEPS }],
    infer: [{ us: native, peer: ORT_NODE, work: RUNS }],
    gcc: [STEPS, RUNS].map((work) => ({
      us: native,
      peer: { ...native, name: 'itself through GCC', module: pathToFileURL(WITH_GCC).href },
      work,
    })),
    'infer-wasm': [{ us: wasm, peer: ORT_WEB, work: RUNS }],
    'infer-relaxed': [{ us: relaxed, peer: ORT_WEB, work: RUNS }],
    browser: [
      {
        us: inChromium('onnxgrad'),
        peer: { name: 'onnxruntime-web in Chromium', ...inChromium('onnxruntime') },
        work: RUNS,
      },
    ],
    'train-wasm': [
      { us: wasm, peer: { name: 'TensorFlow.js', ...inNode('tfjs', 'wasm') }, work: STEPS.slice(0, 1) },
      { us: wasm, peer: { name: 'jax-js', ...inNode('jax', 'wasm') }, work: STEPS.slice(0, 1) },
    ],
    odd: [
      { us: native, peer: torch('cpu'), work: ODD_STEPS },
      { us: native, peer: ORT_NODE, work: ODD_RUNS },
    ],
    cases: folders.length > 0 ? [{ us: native, peer: ORT_NODE, work: folders }] : [],
    gpu: [
      { us: webgpu, peer: { ...ORT_NODE, backend: 'webgpu' }, work: RUNS },
      { us: webgpu, peer: { name: 'TensorFlow.js', ...inNode('tfjs', 'webgpu') }, work: STEPS.slice(0, 1) },
      { us: webgpu, peer: torch('cuda'), work: STEPS },
    ],
  };
}
