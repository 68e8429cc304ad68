import { byteLength, type DataOf, DTYPES, type DType, integerRange, isDType, isInteger } from './dtype.js';
import { decodeElements, type Element, encodeElements, type Storage } from './elements.js';
import { fail, quote, suggest } from './errors.js';
import { checkLimit } from './limits.js';
import { type Dims, formatShape, sizeOf } from './shape.js';

/** A value, or arrays of arrays of values. */
export type Nested<T> = T | readonly Nested<T>[];
type ElementOf<T extends DType> = T extends 'string'
  ? string
  : T extends 'int64' | 'uint64'
    ? bigint
    : T extends 'bool'
      ? boolean
      : number;

/** Refuses dimensions that no tensor can have. Gives the number of elements. */
export function checkDims(type: DType, dims: Dims): number {
  const refuse = () => fail('INVALID_TENSOR', `a tensor's dims must be whole numbers from 0 up, not [${dims}].`);
  if (!Array.isArray(dims)) refuse();
  // An empty tensor counts by its other dimensions too, because loops over those still run.
  let extent = 1;
  for (const dim of dims) {
    if (!Number.isSafeInteger(dim) || dim < 0) refuse();
    extent *= dim || 1;
  }
  checkLimit('rank', dims.length, 'the rank of a tensor');
  const size = dims.includes(0) ? 0 : extent;
  if (extent > SIZE_WORTH_CHECKING) {
    checkLimit('tensorElements', extent, `the size of ${type}${formatShape(dims)}`);
    checkLimit('tensorBytes', byteLength(type, size), `the size in bytes of ${type}${formatShape(dims)}`);
  }
  return size;
}

/** Below this no limit can be reached, and the checks' messages need not be written. */
const SIZE_WORTH_CHECKING = 2 ** 24;

/** The class name of a typed array, which unlike `instanceof` also holds across realms. */
const arrayName = (data: unknown): string => Object.prototype.toString.call(data).slice('[object '.length, -1);

/** Whether data has to be converted. It refuses the typed array of another type. */
function isPlain(type: DType, data: unknown): boolean {
  if (type !== 'string' && data instanceof DTYPES[type].array) return false;
  const name = arrayName(data);
  if (Array.isArray(data) || name === 'Float16Array') return true;
  const wanted = type === 'string' ? 'Array' : DTYPES[type].array.name;
  if (name.replace('Clamped', '') !== wanted)
    fail('INVALID_TENSOR', `${type} data must be a ${wanted} or a plain array, not ${name}.`);
  return false;
}

function checkElements(type: DType, values: ArrayLike<unknown>): void {
  const range = isInteger(type) ? integerRange(type) : undefined;
  for (let i = 0; i < values.length; i++) {
    const x = values[i];
    const fits =
      typeof x === 'number' || typeof x === 'bigint'
        ? type !== 'string' && (!range || (Number.isInteger(Number(x)) && x >= range[0] && x <= range[1]))
        : typeof x === (type === 'string' ? 'string' : 'boolean');
    if (!fits) fail('INVALID_TENSOR', `element ${i}, ${typeof x === 'string' ? quote(x) : x}, is no ${type}.`);
  }
}

/** Dense row-major data, with its element type and dimensions. */
export class Tensor<T extends DType = DType> {
  readonly type: T;
  readonly data: DataOf[T];
  readonly dims: readonly number[];

  /**
   * Wraps the type's own typed array without copying it, or converts plain values or a `Float16Array`.
   * Without `dims`, the tensor has one axis.
   */
  constructor(type: T, data: DataOf[T] | ArrayLike<Element>, dims: readonly number[] = [data?.length]) {
    if (!isDType(type)) {
      fail(
        'INVALID_TENSOR',
        `${quote(String(type))} is no element type. ${suggest(String(type), Object.keys(DTYPES))}`,
      );
    }
    const plain = isPlain(type, data);
    const size = checkDims(type, dims);
    const length = !plain && DTYPES[type].bits < 8 ? byteLength(type, size) : size;
    if (data.length !== length) {
      fail('INVALID_TENSOR', `${type}${formatShape(dims)} needs data of length ${length}, not ${data.length}.`);
    }
    if (plain) checkElements(type, data);
    this.type = type;
    this.data = (plain && type !== 'string' ? encodeElements(type, data) : data) as DataOf[T];
    this.dims = [...dims];
  }

  /** The number of elements. */
  get size(): number {
    return sizeOf(this.dims);
  }

  /** The values as nested arrays, or the one value of a scalar. */
  toArray(): Nested<ElementOf<T>> {
    const values = decodeElements(this.type, this.data as Storage, this.size);
    let next = 0;
    const nest = (axis: number): Nested<Element> => {
      if (axis < this.dims.length) return Array.from({ length: this.dims[axis] }, () => nest(axis + 1));
      return this.type === 'bool' ? values[next++] !== 0 : values[next++];
    };
    return nest(0) as Nested<ElementOf<T>>;
  }
}

/** A map of `ai.onnx.ml`. Its integers are bigints. */
export type MapData = ReadonlyMap<string | bigint, number | bigint | string>;

/** What flows along an edge of a graph: a tensor, a sequence, a map, or `null` for an empty optional. */
export type Data = Tensor | readonly Data[] | MapData | null;

export const isMap = (data: unknown): data is MapData => data instanceof Map;

const DEFAULT_TYPES: Readonly<Record<string, DType>> = { bigint: 'int64', boolean: 'bool', string: 'string' };

/** A tensor from nested arrays. Unless `type` says otherwise, numbers are float32 and bigints are int64. */
export function tensor(values: Nested<number>): Tensor<'float32'>;
export function tensor<T extends DType = DType>(values: Nested<Element>, type?: T): Tensor<T>;
export function tensor(values: Nested<Element>, type?: DType): Tensor {
  const isList = (item: unknown): item is readonly Nested<Element>[] => Array.isArray(item) || ArrayBuffer.isView(item);
  const dims: number[] = [];
  for (let level = values; isList(level); level = level[0]) checkLimit('rank', dims.push(level.length), 'the nesting');
  const flat: Element[] = [];
  const collect = (item: Nested<Element>, axis: number): void => {
    if ((isList(item) ? item.length : undefined) !== dims[axis]) {
      fail('INVALID_TENSOR', `the nested arrays are ragged: not all of them fit the shape ${formatShape(dims)}.`);
    }
    if (isList(item)) for (const inner of item) collect(inner, axis + 1);
    else flat.push(item);
  };
  collect(values, 0);
  return new Tensor(type ?? DEFAULT_TYPES[typeof flat[0]] ?? 'float32', flat, dims);
}
