// Models as people deploy them, on sizes that never repeat.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { GraphBuilder, layers, saveModel } from '../../dist/node.js';
import { exported, here, PYTHON, scratch } from '../workloads.mjs';
import { shuffledSizes } from './calls.mjs';

const FOLDER = here('.models/real');

function deployed(file) {
  if (!existsSync(join(FOLDER, file))) {
    exported('resnet18');
    execFileSync(PYTHON, [here('python/real_models.py'), FOLDER, here('.models')], {
      stdio: ['ignore', 'ignore', 'inherit'],
    });
  }
  return join(FOLDER, file);
}

const work = (title, file, settings) => ({
  title,
  make: () => ({ path: deployed(file), feeds: {}, showsMemory: true, ...settings }),
});
const side = (name, library, backend, more) => ({
  name,
  library,
  backend,
  command: [process.execPath, here('real/runner.mjs')],
  ...more,
});

const SMOLLM2 = 'smollm2-fp32/model.onnx';
const MINILM = work('minilm', 'minilm/onnx/model.onnx', { work: 'embed', callsInARound: 24 });
const TOKENS = [32, 1024].map((promptLength) =>
  work(`smollm2 token, ${promptLength}`, SMOLLM2, { work: 'decode', promptLength, callsInARound: 12 }),
);
const PROMPT = work('smollm2 prompt', SMOLLM2, { work: 'prompt', callsInARound: 2 });
const WHISPER = work('whisper token', 'whisper-tiny/onnx/decoder_model_merged.onnx', {
  work: 'transcribe',
  callsInARound: 16,
});

/** Both sides round their activations, but in other places. */
const tolerance = 0.15;
const SMOLLM2_INT4 = 'smollm2-int4/model.onnx';
const TOKEN_INT4 = work('smollm2 4-bit token', SMOLLM2_INT4, {
  work: 'decode',
  promptLength: 32,
  callsInARound: 12,
  tolerance,
});
const MINILM_INT8 = work('minilm int8', 'minilm/onnx/model_quantized.onnx', {
  work: 'embed',
  callsInARound: 24,
  tolerance,
});
const QUANTIZED = [
  TOKEN_INT4,
  work('smollm2 4-bit prompt', SMOLLM2_INT4, { work: 'prompt', callsInARound: 2, tolerance }),
  MINILM_INT8,
  work('resnet18 int8', 'resnet18-int8.onnx', { work: 'classify', callsInARound: 16, tolerance }),
  work('whisper int8 encoder', 'whisper-tiny/onnx/encoder_model_quantized.onnx', {
    work: 'listen',
    callsInARound: 2,
    tolerance,
  }),
  work('whisper int8 token', 'whisper-tiny/onnx/decoder_model_merged_quantized.onnx', {
    work: 'transcribe',
    callsInARound: 16,
    tolerance,
  }),
];
const QLORA = work('4-bit LoRA step', SMOLLM2_INT4, {
  work: 'lora',
  sizes: shuffledSizes([1, 1], [248, 264]),
  callsInARound: 1,
  checkedSteps: 2,
  tolerance,
});

const STEPS = [
  work('minilm step', 'minilm/onnx/model.onnx', { work: 'finetune', callsInARound: 12, checkedSteps: 3 }),
  work('smollm2 LoRA step', SMOLLM2, { work: 'lora', callsInARound: 4, checkedSteps: 3 }),
];

function lstm(units) {
  const features = 16;
  async function make() {
    const b = new GraphBuilder();
    const { last } = layers.lstm(b, 'lstm', b.input('x', 'float32', ['batch', 'time', features]), { units });
    const path = join(scratch, `lstm${units}.onnx`);
    await saveModel(b.build({ logits: layers.dense(b, 'head', last, { units: 2 }) }), path);
    const sizes = shuffledSizes([32, 32], [20, 150]);
    return {
      path,
      feeds: {},
      showsMemory: true,
      work: 'lstm',
      features,
      units,
      sizes,
      callsInARound: 12,
      checkedSteps: 3,
    };
  }
  return { title: `lstm ${units} step`, make };
}

export function realSuites(torch) {
  const [native, wasm] = ['native', 'wasm'].map((backend) => side('onnxgrad', 'onnxgrad', backend));
  const ortNode = side('onnxruntime-node', 'onnxruntime-node', 'cpu');
  const ortWeb = side('onnxruntime-web', 'onnxruntime-web', 'wasm');
  const python = (name, file) => ({ ...torch, name, command: [PYTHON, here(`python/${file}`)] });
  return {
    real: [
      { us: native, peer: ortNode, work: [...TOKENS, PROMPT, MINILM] },
      { us: native, peer: ortNode, work: [WHISPER] },
      { us: native, peer: ortNode, work: QUANTIZED },
      { us: { ...native, streams: true }, peer: { ...ortNode, name: 'onnxruntime-node, as a stream' }, work: TOKENS },
      { us: wasm, peer: ortWeb, work: [MINILM] },
      { us: wasm, peer: ortWeb, work: [TOKEN_INT4, MINILM_INT8] },
      { us: native, peer: python('PyTorch', 'lstm.py'), work: [32, 64, 128, 256].map(lstm) },
      { us: native, peer: python('PEFT in float32', 'lora.py'), work: [QLORA] },
    ],
    'new-sizes': [
      {
        us: native,
        peer: { ...native, name: 'itself on sizes that it has seen', repeats: true },
        work: [MINILM, ...STEPS],
      },
    ],
  };
}
