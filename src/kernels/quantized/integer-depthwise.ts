/** A depthwise convolution of bytes. Lanes are channels, so each product takes a lane of its own. */
import { Scalar } from '../../ir/scalar.js';
import { type Axis, volume } from '../axes.js';
import { type Destination, planEpilogue } from '../contraction/epilogue.js';
import { offsetAt, offsetsOf, offsetsParameter, offsetTable } from '../contraction/offsets.js';
import { defineKernel, reads, writes } from '../language/index.js';
import { runNest } from '../loops/index.js';
import { singleStep } from '../loops/nest.js';
import type { OpenView, Schedule, View } from '../schedule.js';
import { roundUp } from '../sizes/arithmetic.js';
import { asSigned } from './stage.js';

export interface IntegerDepthwise {
  /** As `stageBytes` gives it, in int8, with the channels as one run. */
  readonly image: OpenView;
  readonly pixels: readonly Axis[];
  readonly taps: readonly Axis[];
  readonly imageZero: OpenView;
  /** [...taps, channel]. */
  readonly weights: View;
  readonly weightZeros: View;
  readonly destination: Destination;
}

const COST_PER_TAP = 5;

export function integerDepthwise(s: Schedule, convolution: IntegerDepthwise): void {
  const { image, pixels, taps, imageZero, weights, weightZeros, destination } = convolution;
  const { lanes, index } = s.target;
  const channels = weights.dims[weights.dims.length - 1];
  const [code, zero] = [weights, weightZeros].map(({ dtype }, position) => Scalar.input(position, dtype).cast('int32'));
  // With its upper half zero, a lane's `dotPairs` is one product.
  const centring = singleStep(weights.dims, code.sub(zero).cast('uint16'));
  const [centred] = runNest(s, centring, [weights, weightZeros], true) as View[];
  const epilogue = planEpilogue(s, destination);
  const signature = {
    image: {
      data: reads('int8'),
      pixels: offsetsParameter(s.target),
      taps: reads(index),
      zero: reads(imageZero.dtype),
    },
    weights: reads('uint16'),
    size: { taps: 'index', channels: 'index', pitch: 'index' },
    scratch: writes('int32'),
    destination: epilogue.signature,
  } as const;
  const kernel = defineKernel('depthwiseInteger', `${imageZero.dtype} ${epilogue.key}`, signature, (k, variables) => {
    const { image, weights, size, scratch, destination } = variables;
    const span = { lanes };
    const sums = k.let(scratch.at(k.thread.mul(size.pitch)));
    const zero = k.let(asSigned(image.zero.load()));
    k.for(k.begin, k.end, (pixel) => {
      const corner = k.let(image.data.at(offsetAt(image.pixels, pixel)));
      k.forSpans(0, size.channels, lanes, (channel) => {
        const sum = k.local(k.zero('int32'), lanes);
        const inputs = k.let(corner.at(channel));
        const weight = k.cursor(weights.at(channel));
        k.for(0, size.taps, (tap) => {
          const input = inputs.load(image.taps.load(tap), span).cast('int32').sub(zero);
          sum.set(k.dotPairs(input, weight.value.load(0, span).cast('int32'), sum.value));
          weight.set(weight.value.at(size.channels));
        });
        sums.store(channel, sum.value, span);
      });
      epilogue.finishRow(k, destination, { row: pixel, column: k.index(0), count: size.channels, sums });
    });
  });
  const pitch = roundUp(channels, 16);
  const args = {
    image: { data: image, pixels: offsetsOf(s, pixels), taps: offsetTable(s, taps), zero: imageZero },
    weights: s.dense(centred),
    size: { taps: volume(taps), channels, pitch },
    scratch: s.allocate('int32', [s.threads, pitch]),
    destination: epilogue.args,
  };
  const count = volume(pixels);
  const cost = count * (pitch / lanes) * (volume(taps) * COST_PER_TAP + epilogue.cost);
  s.launch(kernel, args, { count, cost, flops: 2 * count * channels * volume(taps) });
}
