/** Tensors in JSON: nested arrays, or `{ type, dims, data }`. What JSON has no number for is written as a string. */
import { DTYPES, type DType, isDType, isInteger } from '../../ir/dtype.js';
import type { Element } from '../../ir/elements.js';
import { blaming, fail, quote } from '../../ir/errors.js';
import { type Data, isMap, type Nested, Tensor, tensor } from '../../ir/tensor.js';
import { elementsOf } from '../../ir/tensor-tools.js';

const isRecord = (x: unknown): x is Record<string, unknown> => typeof x === 'object' && !!x && !Array.isArray(x);
const isSpelledOut = (x: unknown): x is Record<string, unknown> => isRecord(x) && isDType(x.type) && 'data' in x;

function toElement(x: unknown, type: DType): unknown {
  if (typeof x !== 'string' || type === 'string') return x;
  if (isInteger(type) && /^-?\d+$/.test(x)) return BigInt(x);
  return /^(NaN|-?Infinity)$/.test(x) ? Number(x) : x;
}

function toTensor(given: unknown): Tensor {
  if (isSpelledOut(given)) {
    const type = given.type as DType;
    const elements = [given.data].flat(Infinity).map((x) => toElement(x, type)) as Element[];
    return new Tensor(type, elements, (given.dims ?? toTensor(given.data).dims) as number[]);
  }
  const flat = [given].flat(Infinity);
  if (
    flat.some((x) => typeof x === 'number' && Number.isInteger(x) && !Number.isSafeInteger(x) && Math.abs(x) < 2 ** 64)
  )
    fail('INVALID_DATA', 'JSON rounds whole numbers past 2^53. Write them as strings, in { type, dims, data }.');
  return tensor(given as Nested<Element>, typeof flat[0] === 'string' ? 'string' : 'float64');
}

/** One tensor, under the name `''`, or an object of them. */
export function decodeJson(bytes: Uint8Array): Map<string, Tensor> {
  let parsed: unknown;
  try {
    parsed = JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    fail('INVALID_FILE', `it is no JSON: ${(error as Error).message}.`);
  }
  if (!isRecord(parsed) || isSpelledOut(parsed)) return new Map([['', toTensor(parsed)]]);
  return new Map(
    Object.entries(parsed).map(([name, x]) => [
      name,
      blaming(
        () => quote(name),
        () => toTensor(x),
      ),
    ]),
  );
}

export function toJson(x: Data): unknown {
  if (isMap(x))
    return Object.fromEntries(
      Array.from(x, ([key, value]) => [key, typeof value === 'bigint' ? String(value) : value]),
    );
  if (!(x instanceof Tensor)) return x?.map(toJson) ?? null;
  const data = Array.from(elementsOf(x), (element) => {
    if (x.type === 'bool') return element !== 0;
    const number = Number(element);
    const fits = DTYPES[x.type].kind === 'float' ? Number.isFinite(number) : Number.isSafeInteger(number);
    return fits && x.type !== 'string' ? number : String(element);
  });
  return { type: x.type, dims: x.dims, data };
}

export const encodeJson = (values: ReadonlyMap<string, Data>): string =>
  `${JSON.stringify(Object.fromEntries(Array.from(values, ([name, x]) => [name, toJson(x)])))}\n`;
