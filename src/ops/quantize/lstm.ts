import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { declareRank, swapAxes } from '../core/shape-tools.js';
import { LSTMOp } from '../recurrent/cells.js';
import type { Cell, Direction } from '../recurrent/recurrent.js';
import { MICROSOFT } from './domain.js';
import { asFloat, BYTES } from './linear.js';

function roundedToBytes(b: GraphBuilder, x: Value): Value {
  const [bytes, scale, zeroPoint] = b.dynamicQuantizeLinear(x);
  return b.dequantizeLinear(bytes, scale, zeroPoint);
}

/** An LSTM that rounds its hidden state before each product. It is never in a graph: only its expansion is used. */
class RoundingLSTM extends LSTMOp {
  protected override cell(outer: GraphBuilder, direction: Direction): Cell {
    const { bias, step } = super.cell(outer, direction);
    return { bias, step: (b, [hidden, cell], x) => step(b, [roundedToBytes(b, hidden), cell], x) };
  }
}

export class DynamicQuantizeLSTMOp extends Op<typeof DynamicQuantizeLSTMOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'DynamicQuantizeLSTM',
    inputs: [
      'x: T',
      'w: TW',
      'r: TW',
      'bias?: T',
      'lengths?: int32',
      'initialH?: T',
      'initialC?: T',
      'peepholes?: T',
      'wScale: T',
      'wZero: TW',
      'rScale: T',
      'rZero: TW',
    ],
    outputs: LSTMOp.definition.outputs,
    types: { T: ['float32'], TW: BYTES },
    attributes: LSTMOp.definition.attributes,
  });

  /** The weights are stored transposed, with a scale for each direction, or for each of its columns. */
  override expand(b: GraphBuilder, inputs: Inputs<DynamicQuantizeLSTMOp>): Value[] {
    const spread = (parameter: Value) => b.unsqueeze(asFloat(b, parameter), parameter.rank === 1 ? [1, 2] : [1]);
    const weights = (bytes: Value, scale: Value, zeroPoint: Value) =>
      swapAxes(b, b.mul(b.sub(asFloat(b, declareRank(bytes, 3)), spread(zeroPoint)), spread(scale)));
    const w = weights(inputs.w, inputs.wScale, inputs.wZero);
    const r = weights(inputs.r, inputs.rScale, inputs.rZero);
    return new RoundingLSTM(this.attrs).expand(b, { ...inputs, x: roundedToBytes(b, inputs.x), w, r });
  }
}
