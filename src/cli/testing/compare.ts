/** Whether two results agree, as ONNX's backend tests judge that. */
import { DTYPES } from '../../ir/dtype.js';
import { sameShape, stridesOf } from '../../ir/shape.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { elementsOf } from '../../ir/tensor-tools.js';
import { formatType, typeOfData } from '../../ir/value-type.js';

export interface Tolerance {
  readonly rtol: number;
  readonly atol: number;
}

function tensorDifference(got: Tensor, wanted: Tensor, { rtol, atol }: Tolerance): string | undefined {
  const ours = elementsOf(got);
  const theirs = elementsOf(wanted);
  const isFloat = DTYPES[got.type].kind === 'float';
  const isClose = (x: number, y: number) =>
    Object.is(x, y) || (Number.isFinite(y) && Math.abs(x - y) <= atol + rtol * Math.abs(y));
  let first = 0;
  let count = 0;
  for (let i = ours.length - 1; i >= 0; i--) {
    if (ours[i] === theirs[i] || (isFloat && isClose(ours[i] as number, theirs[i] as number))) continue;
    first = i;
    count++;
  }
  if (count === 0) return undefined;
  const position = stridesOf(got.dims).map((stride, axis) => Math.floor(first / stride) % got.dims[axis]);
  return `${count} of ${got.size} values differ, first at [${position.join(', ')}]: ${ours[first]} against ${theirs[first]}`;
}

/** Gives nothing where they agree. */
export function differenceOf(got: Data, wanted: Data, tolerance: Tolerance): string | undefined {
  if (got instanceof Tensor && wanted instanceof Tensor) {
    if (got.type === wanted.type && sameShape(got.dims, wanted.dims)) return tensorDifference(got, wanted, tolerance);
  } else if (Array.isArray(got) && Array.isArray(wanted)) {
    if (got.length !== wanted.length) return `${got.length} items against ${wanted.length}`;
    const differences = got.map((item, i) => differenceOf(item, wanted[i], tolerance));
    const position = differences.findIndex(Boolean);
    return position < 0 ? undefined : `item ${position}: ${differences[position]}`;
  } else if (got === wanted) return undefined;
  return `${formatType(typeOfData(got))} against ${formatType(typeOfData(wanted))}`;
}
