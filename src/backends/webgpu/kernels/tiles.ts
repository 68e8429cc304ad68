/**
 * The tiled product. A workgroup of 16 × 16 threads takes a 64 × 64 tile of the result, and each thread holds 4 × 4 sums
 * in registers. Slices of both sides, 16 deep, pass through workgroup memory, so each load from a buffer serves 64 products.
 */
import { range, sizeOf } from '../../../ir/shape.js';
import type { Destination } from '../../../kernels/contraction/epilogue.js';
import { divideUp, roundUp } from '../../../kernels/sizes/arithmetic.js';
import type { GpuSchedule } from '../schedule.js';
import { layoutsOf, type Operand } from '../wgsl/operand.js';
import type { Place, Shader } from '../wgsl/shader.js';
import { over } from './loop.js';

/** The threads along each side. A thread's four rows, and its four columns, lie this far apart. */
const SIDE = 16;
const BLOCK = range(0, 4);
export const TILE = { size: SIDE * BLOCK.length, depth: SIDE };
/** One vector more than a line holds, so that threads which store down a column hit different banks. */
const PITCH = SIDE + 1;

type Axes = readonly number[];

export interface Product {
  readonly name: string;
  /** It does not change along the columns, and `right` does not along the rows. */
  readonly left: Operand;
  readonly right: Operand;
  readonly axes: { readonly batch: Axes; readonly rows: Axes; readonly columns: Axes; readonly depth: Axes };
  /** Cuts the depth. Each part's sums go one whole output after the last one's. */
  readonly parts: number;
}

/** The rows or the columns of a workgroup's tile. */
interface Side {
  readonly axes: Axes;
  readonly first: string;
  readonly count: string;
}

/** Gives a function that writes the code to copy one slice of an operand, from some depth on, to workgroup memory. */
function sliceLoader(k: Shader, memory: string, operand: Operand, start: Place, side: Side, depthAxes: Axes) {
  k.shared.add(`var<workgroup> ${memory}: array<vec4f, ${SIDE * PITCH}>;`);
  const strideOf = (axes: Axes) =>
    Math.abs(operand.strides[axes.findLast((axis) => operand.dims[axis] > 1) ?? -1] ?? Infinity);
  // Neighbouring threads go the way that the operand lies in memory.
  const [fast, slow] = [`thread % ${SIDE}`, `thread / ${SIDE}`];
  const [across, down] = (strideOf(depthAxes) < strideOf(side.axes) ? [slow, fast] : [fast, slow]).map((text) =>
    k.let(text),
  );
  // Past the edge, the last row serves again: its sums are never stored.
  const lines = BLOCK.map((i) =>
    k.advance(start, side.axes, k.let(`min(${side.first} + ${across} + ${i * SIDE}, ${side.count} - 1)`)),
  );
  const origin: Place = new Map(Array.from(start.keys(), (view) => [view, '0']));
  return (from: string, end: string) => {
    const loaded = k.var('vec4f()');
    k.block(`if (${from} + ${down} < ${end})`, () => {
      const deeper = k.advance(origin, depthAxes, k.let(`${from} + ${down}`));
      const places = lines.map(
        (line) => new Map(Array.from(line, ([view, at]) => [view, k.let(`${at} + ${deeper.get(view)}`)])),
      );
      k.line(`${loaded} = vec4f(${places.map((place) => k.value(k.read(operand, place)))});`);
    });
    k.line(`${memory}[${down} * ${PITCH} + ${across}] = ${loaded};`);
  };
}

export function multiplyInTiles(
  s: GpuSchedule,
  { name, left, right, axes, parts }: Product,
  destination: Destination,
): void {
  const { operands, results, outputs } = destination;
  const [batches, rowCount, columnCount, depth] = [axes.batch, axes.rows, axes.columns, axes.depth].map((list) =>
    sizeOf(list.map((axis) => left.dims[axis])),
  );
  const grid = [divideUp(columnCount, TILE.size), divideUp(rowCount, TILE.size), batches, parts];
  s.launch({ name, groups: sizeOf(grid), flops: 2 * batches * rowCount * columnCount * depth }, (k) => {
    const [across, down, batch, part] = grid.map((size, i) =>
      k.let(`group / ${k.size(sizeOf(grid.slice(0, i)))} % ${k.size(size)}`),
    );
    const rows = { axes: axes.rows, first: k.let(`${down} * ${TILE.size}`), count: k.size(rowCount) };
    const columns = { axes: axes.columns, first: k.let(`${across} * ${TILE.size}`), count: k.size(columnCount) };
    const matrixOf = (operand: Operand) => k.advance(k.start(layoutsOf(operand)), axes.batch, batch);
    const loaders = [
      sliceLoader(k, 'left', left, matrixOf(left), rows, axes.depth),
      sliceLoader(k, 'right', right, matrixOf(right), columns, axes.depth),
    ];
    const [x, y] = [k.let(`thread % ${SIDE}`), k.let(`thread / ${SIDE}`)];
    const sums = BLOCK.map(() => k.var('vec4f()'));
    const partDepth = k.size(roundUp(divideUp(depth, parts), TILE.depth));
    const end = k.let(`min(${k.size(depth)}, (${part} + 1) * ${partDepth})`);
    k.for(`${part} * ${partDepth}`, end, `${TILE.depth}`, (from) => {
      for (const load of loaders) load(from, end);
      k.line('workgroupBarrier();');
      k.for('0', `${TILE.depth * PITCH}`, `${PITCH}`, (line) => {
        const [a, b] = [k.let(`left[${line} + ${y}]`), k.let(`right[${line} + ${x}]`)];
        for (const i of BLOCK) k.line(`${sums[i]} = fma(vec4f(${a}[${i}]), ${b}, ${sums[i]});`);
      });
      k.line('workgroupBarrier();');
    });

    // The epilogue is a loop, so that its code is there once and not sixteen times.
    const block = k.var(`array(${sums})`);
    const eachOf = ({ first, count, axes }: Side, own: string, from: Place, body: (place: Place, i: string) => void) =>
      k.for('0', `${BLOCK.length}`, '1', (i) => {
        const index = k.let(`${first} + ${own} + ${i} * ${SIDE}`);
        k.block(`if (${index} < ${count})`, () => body(k.advance(from, axes, index), i));
      });
    const shift = k.let(`${part} * ${k.size(sizeOf(outputs[0].dims))}`);
    eachOf(rows, y, k.advance(k.start([...operands, ...outputs]), axes.batch, batch), (row, i) =>
      eachOf(columns, x, row, (place, j) => {
        const inputs = [k.scalar(`${block}[${i}][${j}]`, 'float32'), ...operands.map((view) => k.read(view, place))];
        for (const [n, value] of results.map(over(inputs)).entries())
          k.store(outputs[n], k.let(`${place.get(outputs[n])} + ${shift}`), value);
      }),
    );
  });
}
