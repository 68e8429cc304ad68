/** Pools, as loops that reduce over the taps of windows. Their gradients gather, so no two threads write one element. */

import type { Scalar } from '../../ir/scalar.js';
import { type Dims, range, stridesOf } from '../../ir/shape.js';
import { neutralElement } from '../../ops/reduce/reduce.js';
import { axesOf, broadcast, repeated, withAxes } from '../axes.js';
import { asImage, type ConvGeometry, type Window, windowsOf } from '../conv/geometry.js';
import { phasesOf } from '../conv/phases.js';
import { converted } from '../loops/kernel.js';
import type { Schedule, View } from '../schedule.js';
import { axisOrderOf, reshapedView } from '../views.js';
import { isExtreme, Loop, PAST_ALL } from './loop.js';
import { positions } from './readable.js';
import { windowed } from './windows.js';

export interface LoopSchedule extends Pick<Schedule, 'allocate'> {
  runLoop(loop: Loop): void;
}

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

export function maxPool(s: LoopSchedule, x: View, geometry: ConvGeometry, dims: Dims): View {
  const y = s.allocate(x.dtype, dims, axisOrderOf(x));
  const { loop, greatest } = maxima(x, y, geometry);
  s.runLoop(loop.write(asImage(y), greatest));
  return y;
}

/** Also gives the offset of each maximum in `x`, were that dense: row-major, or column-major within each channel. */
export function maxPoolWithIndices(
  s: LoopSchedule,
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
  s.runLoop(loop.write(asImage(y), greatest).write(asImage(indices), index.cast('int64')));
  return [y, indices];
}

/** `divisors` has what each window of an image is divided by, in the type that sums have. */
export function averagePool(s: LoopSchedule, x: View, divisors: View, geometry: ConvGeometry, dims: Dims): View {
  const y = s.allocate(x.dtype, dims, axisOrderOf(x));
  const loop = new WindowLoop('averagePool', asImage(y), windowsOf(geometry, dims));
  const mean = loop.reduce('add', loop.taps(x, 0)).div(loop.own(asImage(spread(divisors, dims))));
  s.runLoop(loop.write(asImage(y), converted(mean, y.dtype)));
  return y;
}

/** Gives each element of `dx` the sum of its shares in the windows that it lies in. */
function sumShares(
  s: LoopSchedule,
  name: string,
  dx: View,
  geometry: ConvGeometry,
  share: (loop: WindowLoop, position: View) => Scalar,
): View {
  const destination = { results: [], operands: [asImage(positions(dx.dims))], outputs: [asImage(dx)] };
  const whole = { windows: windowsOf(geometry, dx.dims), weights: positions([1, ...geometry.kernel]), destination };
  for (const { windows, destination: phase } of phasesOf(whole)) {
    const loop = new WindowLoop(name, phase.outputs[0], windows);
    s.runLoop(loop.write(phase.outputs[0], converted(loop.reduce('add', share(loop, phase.operands[0])), dx.dtype)));
  }
  return dx;
}

export function maxPoolGradient(s: LoopSchedule, x: View, dy: View, geometry: ConvGeometry): View {
  const winners = s.allocate('int32', dy.dims, axisOrderOf(x));
  const forward = maxima(x, winners, geometry);
  s.runLoop(forward.loop.write(asImage(winners), forward.findWinner().winner));
  return sumShares(s, 'maxPoolGradient', s.allocate(dy.dtype, x.dims, axisOrderOf(x)), geometry, (loop, position) =>
    loop.taps(winners, PAST_ALL).equal(loop.own(position)).select(loop.taps(dy, 0), 0),
  );
}

export function averagePoolGradient(
  s: LoopSchedule,
  dy: View,
  divisors: View,
  geometry: ConvGeometry,
  dims: Dims,
): View {
  const shares = s.allocate(divisors.dtype, dy.dims, axisOrderOf(dy));
  const dividing = new WindowLoop('averagePoolGradient', asImage(shares), []);
  const slope = converted(dividing.own(asImage(dy)), divisors.dtype);
  s.runLoop(dividing.write(asImage(shares), slope.div(dividing.own(asImage(spread(divisors, dy.dims))))));
  const dx = s.allocate(dy.dtype, dims, axisOrderOf(dy));
  return sumShares(s, 'averagePoolGradient', dx, geometry, (loop) => loop.taps(shares, 0));
}
