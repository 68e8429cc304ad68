/** Windows and mel filters. Their inputs are all needed by value, so a plan computes them once. */
import { alwaysStated, attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { type Attributes, define } from '../../ir/definition.js';
import { type DType, FLOAT, INDEX, NUMERIC } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import type { Shape } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { listOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { knownNumber } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';

function tableType(type: DType, shape: Shape): ValueType[] {
  if (!NUMERIC.includes(type)) fail('TYPE_MISMATCH', `it gives numbers, not ${type}.`);
  return [tensorType(type, shape)];
}

const windowDefinition = <Type extends string>(type: Type) =>
  define({
    type,
    since: [17] as readonly number[],
    inputs: ['size: Tind'],
    outputs: ['y: T'],
    types: { Tind: INDEX, T: NUMERIC },
    attributes: { output_datatype: attribute.dtype('float32'), periodic: attribute.flag(true) },
    byValue: ['size'],
    noGradient: true,
  });

abstract class WindowOp extends Op<ReturnType<typeof windowDefinition>> {
  /** The weight of each harmonic's cosine. */
  protected abstract readonly harmonics: readonly number[];

  override setup({ size }: Inputs<WindowOp>): ValueType[] {
    return tableType(this.attrs.outputDatatype, [knownNumber(size) ?? null]);
  }

  override evaluate(): Tensor[] {
    const { dtype, dims } = this.outputs[0];
    const period = this.attrs.periodic ? dims[0] : dims[0] - 1;
    // A symmetric window of one sample is its peak, as in NumPy and PyTorch.
    const angle = (i: number) => (period === 0 ? Math.PI : (2 * Math.PI * i) / period);
    const values = new Float64Array(checkDims('float64', dims)).map((_, i) =>
      this.harmonics.reduce((sum, weight, k) => sum + weight * Math.cos(k * angle(i)), 0),
    );
    return [tensorOf(dtype, values, dims)];
  }
}

export class HannWindowOp extends WindowOp {
  static readonly definition = windowDefinition('HannWindow');
  protected readonly harmonics = [0.5, -0.5];
}

export class HammingWindowOp extends WindowOp {
  static readonly definition = define({
    ...windowDefinition('HammingWindow'),
    since: [17, 29],
    attributes: {
      ...windowDefinition('HammingWindow').attributes,
      // The defaults are the fixed weights of opset 17. Opset 29 has others.
      alpha: alwaysStated(since(29, attribute.float(25 / 46))),
      beta: alwaysStated(since(29, attribute.float(21 / 46))),
    },
  });
  declare readonly attrs: Attributes<typeof HammingWindowOp.definition>;

  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    return node.opset < 29 ? node : { ...node, attributes: { alpha: 0.54, beta: 0.46, ...node.attributes } };
  }

  protected get harmonics(): readonly number[] {
    return [this.attrs.alpha, -this.attrs.beta];
  }
}

export class BlackmanWindowOp extends WindowOp {
  static readonly definition = windowDefinition('BlackmanWindow');
  protected readonly harmonics = [0.42, -0.5, 0.08];
}

const melOf = (hertz: number): number => 2595 * Math.log10(1 + hertz / 700);
const hertzOf = (mel: number): number => 700 * (10 ** (mel / 2595) - 1);

export class MelWeightMatrixOp extends Op<typeof MelWeightMatrixOp.definition> {
  static readonly definition = define({
    type: 'MelWeightMatrix',
    since: [17],
    inputs: ['bands: Tind', 'length: Tind', 'sampleRate: Tind', 'lowest: T1', 'highest: T1'],
    outputs: ['y: T2'],
    types: { Tind: INDEX, T1: FLOAT, T2: NUMERIC },
    attributes: { output_datatype: attribute.dtype('float32') },
    byValue: ['bands', 'length', 'sampleRate', 'lowest', 'highest'],
    noGradient: true,
  });

  override setup(inputs: Inputs<MelWeightMatrixOp>): ValueType[] {
    const bands = knownNumber(inputs.bands);
    const length = knownNumber(inputs.length);
    return tableType(this.attrs.outputDatatype, [
      length === undefined ? null : Math.floor(length / 2) + 1,
      bands ?? null,
    ]);
  }

  /** A triangle for each band. As in ONNX's own tests, corners fall on whole bins and stop one step short of `highest`. */
  override evaluate(inputs: Tensors<MelWeightMatrixOp>): Tensor[] {
    const { dtype, dims } = this.outputs[0];
    const [bins, bands] = dims;
    const length = listOf(inputs.length)[0];
    const sampleRate = listOf(inputs.sampleRate)[0];
    const lowest = listOf(inputs.lowest)[0];
    const highest = listOf(inputs.highest)[0];
    const binOf = (hertz: number) => Math.floor(((length + 1) * hertz) / sampleRate);
    if (!(lowest >= 0 && lowest <= highest && sampleRate > 0 && binOf(highest) < bins)) {
      fail('INVALID_DATA', `${lowest} to ${highest} Hz is no range of frequencies at a sample rate of ${sampleRate}.`);
    }
    const step = (melOf(highest) - melOf(lowest)) / (bands + 2);
    const weights = new Float64Array(checkDims('float64', dims));
    for (let band = 0; band < bands; band++) {
      const left = binOf(hertzOf(melOf(lowest) + (band + 0) * step));
      const peak = binOf(hertzOf(melOf(lowest) + (band + 1) * step));
      const right = binOf(hertzOf(melOf(lowest) + (band + 2) * step));
      for (let bin = left; bin <= right; bin++) {
        weights[bin * bands + band] =
          bin === peak ? 1 : bin < peak ? (bin - left) / (peak - left) : (right - bin) / (right - peak);
      }
    }
    return [tensorOf(dtype, weights, dims)];
  }
}
