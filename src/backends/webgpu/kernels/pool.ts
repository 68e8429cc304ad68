/** Pools, as loops that reduce over the taps of windows. Their gradients gather, so no two threads write one element. */
import type { Scalar } from '../../../ir/scalar.js';
import { type Dims, range, stridesOf } from '../../../ir/shape.js';
import { axesOf, broadcast, repeated, withAxes } from '../../../kernels/axes.js';
import { asImage, type ConvGeometry, type Window, windowsOf } from '../../../kernels/conv/geometry.js';
import { phasesOf } from '../../../kernels/conv/phases.js';
import { converted } from '../../../kernels/loops/kernel.js';
import type { View } from '../../../kernels/schedule.js';
import { axisOrderOf, reshapedView } from '../../../kernels/views.js';
import { neutralElement } from '../../../ops/reduce/reduce.js';
import { positions } from '../language/operand.js';
import type { GpuSchedule } from '../schedule.js';
import { windowed } from './conv.js';
import { Loop } from './loop.js';
import { runLoop } from './loop-kernel.js';
import { isExtreme, PAST_ALL } from './nest.js';

/** A loop over the elements of an image, and over a window for each. */
class WindowLoop extends Loop {
  override isCached = true;

  constructor(
    name: string,
    image: View,
    private readonly windows: readonly Window[],
  ) {
    const dims = [...image.dims, ...windows.map(({ taps }) => taps)];
    const taps = range(image.dims.length, dims.length);
    super(name, dims, taps, [...axisOrderOf(image), ...taps]);
  }

  /** Reads each tap. `x` has ONNX's order of axes. */
  taps(x: View, fill: number | bigint): Scalar {
    return this.read({ ...windowed(asImage(x), this.windows), fill });
  }

  /** Reads an image like the one that is written. */
  own(image: View): Scalar {
    return this.read(withAxes(image, [...axesOf(image), ...this.windows.map(() => repeated(1))]));
  }
}

const spread = (divisors: View, dims: Dims): View => broadcast(reshapedView(divisors, dims.slice(2)) as View, dims);

/** Starts on a max pool. `winner` is the row-major position in `x` of the first maximum, or PAST_ALL. */
function maxima(x: View, y: View, geometry: ConvGeometry) {
  const loop = new WindowLoop('maxPool', asImage(y), windowsOf(geometry, y.dims));
  const value = loop.taps(x, neutralElement('max', x.dtype));
  const greatest = loop.reduce('max', value);
  const findWinner = () => {
    const position = loop.taps(positions(x.dims), PAST_ALL);
    return { position, winner: loop.reduce('min', isExtreme(value, greatest).select(position, PAST_ALL)) };
  };
  return { loop, greatest: converted(greatest, x.dtype), findWinner };
}

export function maxPool(s: GpuSchedule, x: View, geometry: ConvGeometry, dims: Dims): View {
  const y = s.allocate(x.dtype, dims, axisOrderOf(x));
  const { loop, greatest } = maxima(x, y, geometry);
  runLoop(s, loop.write(asImage(y), greatest));
  return y;
}

export function maxPoolWithIndices(
  s: GpuSchedule,
  x: View,
  geometry: ConvGeometry,
  dims: Dims,
  columnMajor: boolean,
): View[] {
  const y = s.allocate(x.dtype, dims, axisOrderOf(x));
  const indices = s.allocate('int64' as const, dims, axisOrderOf(x));
  const { loop, greatest, findWinner } = maxima(x, y, geometry);
  const { position, winner } = findWinner();
  const reversed = [...stridesOf(x.dims).slice(0, 2), ...stridesOf(x.dims.slice(2).reverse()).reverse()];
  const index = columnMajor
    ? loop.reduce('max', position.equal(winner).select(loop.taps(positions(x.dims, reversed), -1), -1))
    : winner.equal(PAST_ALL).select(-1, winner);
  runLoop(s, loop.write(asImage(y), greatest).write(asImage(indices), index.cast('int64')));
  return [y, indices];
}

export function averagePool(s: GpuSchedule, x: View, divisors: View, geometry: ConvGeometry, dims: Dims): View {
  const y = s.allocate(x.dtype, dims, axisOrderOf(x));
  const loop = new WindowLoop('averagePool', asImage(y), windowsOf(geometry, dims));
  const mean = loop.reduce('add', loop.taps(x, 0)).div(loop.own(asImage(spread(divisors, dims))));
  runLoop(s, loop.write(asImage(y), converted(mean, y.dtype)));
  return y;
}

/** Gives each element of `dx` the sum of its shares in the windows that it lies in. */
function sumShares(
  s: GpuSchedule,
  name: string,
  dx: View,
  geometry: ConvGeometry,
  share: (loop: WindowLoop, position: View) => Scalar,
): View {
  const destination = { results: [], operands: [asImage(positions(dx.dims))], outputs: [asImage(dx)] };
  const whole = { windows: windowsOf(geometry, dx.dims), weights: positions([1, ...geometry.kernel]), destination };
  for (const { windows, destination: phase } of phasesOf(whole)) {
    const loop = new WindowLoop(name, phase.outputs[0], windows);
    runLoop(s, loop.write(phase.outputs[0], converted(loop.reduce('add', share(loop, phase.operands[0])), dx.dtype)));
  }
  return dx;
}

export function maxPoolGradient(s: GpuSchedule, x: View, dy: View, geometry: ConvGeometry): View {
  const winners = s.allocate('int32', dy.dims, axisOrderOf(x));
  const forward = maxima(x, winners, geometry);
  runLoop(s, forward.loop.write(asImage(winners), forward.findWinner().winner));
  return sumShares(s, 'maxPoolGradient', s.allocate(dy.dtype, x.dims, axisOrderOf(x)), geometry, (loop, position) =>
    loop.taps(winners, PAST_ALL).equal(loop.own(position)).select(loop.taps(dy, 0), 0),
  );
}

export function averagePoolGradient(
  s: GpuSchedule,
  dy: View,
  divisors: View,
  geometry: ConvGeometry,
  dims: Dims,
): View {
  return sumShares(s, 'averagePoolGradient', s.allocate(dy.dtype, dims, axisOrderOf(dy)), geometry, (loop) =>
    converted(loop.taps(dy, 0), divisors.dtype).div(loop.taps(spread(divisors, dy.dims), 1)),
  );
}
