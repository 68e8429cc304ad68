/** onnxruntime's session, over an executor. The types, `Tensor` and `env` are onnxruntime-common's own. */

import {
  env,
  type InferenceSessionFactory,
  type InferenceSession as Ort,
  Tensor as OrtTensor,
} from 'onnxruntime-common';
import { isDType } from '../ir/dtype.js';
import { fail, OnnxgradError, quote } from '../ir/errors.js';
import { type Feeds, Model, type Port } from '../ir/model.js';
import type { Data } from '../ir/tensor.js';
import { type DataSource, loadModel } from '../onnx/load.js';
import { detached } from '../passes/detach.js';
import type { BackendName } from '../runtime/backend.js';
import { Executor } from '../runtime/executor.js';
import { ranksOfScalars, withRanks } from './scalars.js';

/** The execution providers that have a counterpart. Others are passed over, as onnxruntime does with those it lacks. */
const BACKENDS: ReadonlyMap<string, BackendName | 'auto'> = new Map([
  ['cpu', 'auto'],
  ['xnnpack', 'auto'],
  ['wasm', 'wasm'],
  ['webgpu', 'webgpu'],
]);

function externalDataOf({ externalData = [] }: Ort.SessionOptions): Record<string, DataSource> {
  const entries = externalData.map((file) => {
    if (typeof file === 'string') return [file.split(/[\\/]/).at(-1), file];
    return 'path' in file
      ? [file.path.replace(/^\.\//, ''), file.data]
      : fail('EXTERNAL_DATA', 'Give external data as { path, data }.');
  });
  return Object.fromEntries(entries);
}

async function startExecutor(
  model: Model,
  { executionProviders, intraOpNumThreads }: Ort.SessionOptions,
): Promise<Executor> {
  const names = executionProviders?.length
    ? executionProviders.map((provider) => (typeof provider === 'string' ? provider : provider.name))
    : ['cpu'];
  const reasons: string[] = [];
  for (const name of names) {
    const backend = BACKENDS.get(name) ?? void reasons.push(`onnxgrad has no ${quote(name)}.`);
    // To onnxruntime, 0 threads means the default.
    const threads = intraOpNumThreads || env.wasm.numThreads || undefined;
    try {
      if (backend) return await Executor.create(model, { backend, threads });
    } catch (error) {
      if (!(error instanceof OnnxgradError) || error.code !== 'BACKEND_UNAVAILABLE') throw error;
      reasons.push(error.message);
    }
  }
  return fail('BACKEND_UNAVAILABLE', `No execution provider can start. ${reasons.join(' ')}`);
}

/** The other options of a run only steer logs and memory. */
function checkRunOptions({ activeLoraAdapters, terminate }: Ort.RunOptions): void {
  if (activeLoraAdapters?.length) {
    fail(
      'INVALID_ARGUMENT',
      "activeLoraAdapters is not supported. Feed the adapter's weights as inputs, or merge them into the model.",
    );
  }
  if (terminate === true) fail('ABORTED', 'The run was started with terminate set.');
}

function metadataOf({ name, type, shape }: Port): Ort.ValueMetadata {
  if (!isDType(type)) return { name, isTensor: false };
  return { name, isTensor: true, type: type as OrtTensor.Type, shape: shape?.map((dim) => dim ?? '') ?? [] };
}

function toOrt(name: string, data: Data, into?: OrtTensor | null): OrtTensor {
  if (!data || !('dims' in data))
    fail('TYPE_MISMATCH', `The output ${quote(name)} is no tensor. Use an Executor to get it.`);
  const result = new OrtTensor(data.type as 'float32', data.data as Float32Array, data.dims);
  if (!into) return result;
  if (into.type !== result.type || into.size !== result.size) {
    fail(
      'SHAPE_MISMATCH',
      `The output ${quote(name)} is ${result.type}[${result.dims}], and does not fit the tensor given for it.`,
    );
  }
  for (let i = 0; i < result.data.length; i++) into.data[i] = result.data[i];
  return into;
}

class Session implements Ort {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Ort.ValueMetadata[];
  readonly outputMetadata: readonly Ort.ValueMetadata[];
  /** Where onnxruntime's session keeps its backend. transformers.js 3 frees a session through it. */
  readonly handler = { dispose: () => this.release() };
  readonly #model: Model;
  readonly #executor: Executor;
  /** For feeds with more axes than the model declares, by those ranks. */
  readonly #others = new Map<string, Promise<Executor>>();
  readonly #takes: ReadonlySet<string>;
  #isReleased = false;

  constructor(model: Model, executor: Executor) {
    const { inputs, outputs, graph } = model;
    this.#takes = new Set([...inputs, ...graph.constants.filter((value) => value.overridable)].map(({ name }) => name));
    this.#model = model;
    this.#executor = executor;
    [this.inputNames, this.outputNames] = [inputs, outputs].map((ports) => ports.map(({ name }) => name));
    [this.inputMetadata, this.outputMetadata] = [inputs, outputs].map((ports) => ports.map(metadataOf));
  }

  static async create(
    source: string | ArrayBufferLike | Uint8Array,
    ...rest: (number | Ort.SessionOptions | undefined)[]
  ): Promise<Ort> {
    const [offset, length] = rest.filter((argument) => typeof argument === 'number');
    const options = rest.find((argument) => typeof argument === 'object') ?? {};
    const part = offset === undefined ? source : new Uint8Array(source as ArrayBuffer, offset, length);
    const { graph, details } = await loadModel(part, { externalData: externalDataOf(options) });
    // Nobody else sees this model, so each weight can go as soon as it is packed.
    const model = new Model(detached(graph, true), { outputs: details.outputs });
    return new Session(model, await startExecutor(model, options));
  }

  /** The second argument holds fetches if it names any output, and run options otherwise. */
  async run(
    feeds: Ort.FeedsType,
    second: Ort.FetchesType | Ort.RunOptions = {},
    third?: Ort.RunOptions,
  ): Promise<Ort.ReturnType> {
    const given = (Array.isArray(second) ? {} : second) as Ort.NullableOnnxValueMapType;
    const fetches: readonly string[] = Array.isArray(second)
      ? second
      : this.outputNames.filter((name) => Object.hasOwn(given, name));
    checkRunOptions(third ?? (fetches.length > 0 ? {} : (second as Ort.RunOptions)));
    const outputs = fetches.length > 0 ? fetches : this.outputNames;
    // onnxruntime ignores feeds that the model does not take.
    const taken = Object.entries(feeds).filter(([name]) => this.#takes.has(name));
    const ranks = ranksOfScalars(this.#model, new Map(taken));
    const executor = ranks.size === 0 ? this.#executor : await this.#executorFor(ranks);
    const results = await executor.run(Object.fromEntries(taken) as Feeds, { outputs });
    return Object.fromEntries(
      outputs.map((name) => [name, toOrt(name, results[name], Object.hasOwn(given, name) ? given[name] : null)]),
    );
  }

  #executorFor(ranks: ReadonlyMap<string, number>): Promise<Executor> {
    if (this.#isReleased) fail('DISPOSED', 'This session has been released.');
    const key = JSON.stringify([...ranks]);
    const { backend, threads } = this.#executor;
    const executor = this.#others.get(key) ?? Executor.create(withRanks(this.#model, ranks), { backend, threads });
    this.#others.set(key, executor);
    return executor;
  }

  async release(): Promise<void> {
    this.#isReleased = true;
    this.#executor.dispose();
    for (const other of await Promise.allSettled(this.#others.values())) {
      if (other.status === 'fulfilled') other.value.dispose();
    }
  }

  /** As in onnxruntime-node, these do nothing. An executor has `profile()`. */
  startProfiling(): void {}

  endProfiling(): void {}
}

/** Makes sessions as onnxruntime's `InferenceSession` does. */
export const InferenceSession: InferenceSessionFactory = Session;
/** A loaded model, ready to run. */
export type InferenceSession = Ort;

/** The types of onnxruntime's `InferenceSession` namespace. */
export declare namespace InferenceSession {
  type FeedsType = Ort.FeedsType;
  type FetchesType = Ort.FetchesType;
  type ReturnType = Ort.ReturnType;
  type OnnxValueMapType = Ort.OnnxValueMapType;
  type SessionOptions = Ort.SessionOptions;
  type RunOptions = Ort.RunOptions;
  type ExecutionProviderConfig = Ort.ExecutionProviderConfig;
  type ValueMetadata = Ort.ValueMetadata;
}
