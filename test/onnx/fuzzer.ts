/** Damages the project's own test models, and follows each through loading, saving, planning and running. */
import { ANY } from '../../src/ir/dtype.js';
import { LIMITS } from '../../src/ir/limits.js';
import { Random } from '../../src/ir/random.js';
import { rebuild } from '../../src/ir/rebuild.js';
import { isStatic, sizeOf } from '../../src/ir/shape.js';
import { zeros } from '../../src/ir/tensor-tools.js';
import { typeOfData } from '../../src/ir/value-type.js';
import { Executor, encodeModel, loadModel, OnnxgradError, tensor } from '../../src/node.js';
import { attributeOf, subgraphsOf } from '../../src/onnx/attributes.js';
import { bytesOfText, decode, encode } from '../../src/onnx/codec.js';
import { writeTensor } from '../../src/onnx/tensors.js';
import { tensorsOf } from '../../src/onnx/walk.js';
import { findOp, registeredOps } from '../../src/ops/core/registry.js';
import { allRecords } from '../ops/all-records.js';
import { instantiate } from '../ops/harness.js';
import { SAMPLES } from './files.js';

/** Small, or far past a limit. A size in between is valid, and only takes long. */
const INTEGERS = [
  0,
  0,
  1,
  1,
  2,
  3,
  4,
  7,
  33,
  -1,
  -1,
  -2,
  -5,
  2 ** 31,
  -(2 ** 31),
  2 ** 40,
  '9223372036854775807',
  '-9223372036854775808',
];
const FLOATS = [0, -0, 0.5, 1, -1, 2.5, 1e30, -1e30, 1e-30, NaN, Infinity, -Infinity];
const TEXTS = ['', 'x', '__proto__', 'constructor', 'SAME_UPPER', 'none', 'ij->k'];
/** An input that is declared larger is not fed. */
const LARGEST_FEED = 4096;
const LARGEST_COMPUTED = 2 ** 22;

const corpus = [
  ...Object.entries(SAMPLES).map(([title, bytes]) => ({ title, bytes, feeds: { x: tensor([1, -2]) } })),
  ...allRecords.flatMap((record) =>
    [false, true].map((symbolic) => {
      const { model, feeds } = instantiate(record, { symbolic });
      return { title: `${record.op} ${record.title ?? ''}`, bytes: encodeModel(model), feeds };
    }),
  ),
];

/** Each changes one thing in a decoded file. One that finds nothing to change leaves the file as it is. */
function mutationsOf(file, pick) {
  const within = (graph) => [graph, ...graph.node.flatMap(subgraphsOf).flatMap(within)];
  const graph = pick([file.graph, ...file.functions].flatMap(within));
  const main = graph.initializer ? graph : file.graph;
  const node = pick(graph.node) ?? { input: [], output: [], attribute: [] };
  const name = () =>
    pick([
      '',
      'x',
      ...main.input.map((one) => one.name),
      ...graph.node.flatMap((one) => [...one.input, ...one.output]),
    ]);
  const list = (draw) => Array.from({ length: pick([0, 1, 1, 2, 2, 3, 4]) }, draw);
  const edit = (items, draw) =>
    items?.splice(
      pick([...items.keys(), items.length]),
      pick([0, 1, 1, 1]),
      ...(draw && pick([1, 1, 1, 0]) ? [draw()] : []),
    );
  const [integer, float] = [() => pick(INTEGERS), () => pick(FLOATS)];
  const numbers = (draw, type) => writeTensor(tensor(pick([draw(), list(draw), list(draw)]), type));
  const anyTensor = () => pick([numbers(() => BigInt(integer()), 'int64'), numbers(float, 'float32')]);
  const specs = findOp(node.domain ?? '', node.opType, Infinity)?.definition;
  const attribute = () => {
    const key =
      pick([
        ...Object.keys({ ...specs?.attributes, ...specs?.movedToInput }),
        ...node.attribute.map((one) => one.name),
      ]) ?? 'axis';
    const text = () => bytesOfText(pick([...TEXTS, ...(specs?.attributes?.[key]?.choices ?? [])]));
    const forms = {
      i: integer,
      f: float,
      s: text,
      t: anyTensor,
      ints: () => list(integer),
      floats: () => list(float),
      strings: () => list(text),
    };
    const kind = specs?.attributes?.[key]?.kind;
    const fitting =
      { int: 'i', flag: 'i', dtype: 'i', float: 'f', string: 's' }[kind] ?? (kind in forms ? kind : 'ints');
    const field = pick([fitting, fitting, pick(Object.keys(forms))]);
    node.attribute = [...node.attribute.filter((one) => one.name !== key), attributeOf(key, field, forms[field]())];
  };
  const portType = pick([...main.input, ...main.input, ...main.output])?.type?.tensorType ?? {};
  const stored = pick(tensorsOf(file)) ?? {};
  const dimension = () => pick([{ dimValue: integer() }, { dimValue: integer() }, { dimParam: 'n' }, {}]);
  const constant = () => {
    const key = `added${main.initializer.length}`;
    main.initializer.push({ ...anyTensor(), name: key });
    return key;
  };
  return [
    ...Array(4).fill(attribute),
    ...Array(3).fill(() => edit(portType.shape?.dim, dimension)),
    ...Array(2).fill(() => Object.assign(stored, anyTensor())),
    ...Array(2).fill(() =>
      Object.assign(pick(file.opsetImport), { version: pick([1, 5, 6, 7, 8, 9, 10, 11, 12, 13, 17, 21, 27, 28]) }),
    ),
    () => edit(node.attribute),
    () => edit(node.input, name),
    () => edit(node.input, constant),
    () => edit(node.output, () => pick([name(), 'extra'])),
    () => edit(pick([graph.node, graph.input, graph.output, graph.initializer])),
    () => edit(stored.dims, integer),
    () => Object.assign(stored, { dataType: pick([0, 14, 99, ...ANY.keys()]) }),
    () => Object.assign(portType, { elemType: pick([0, 14, 99, ...ANY.keys()]) }),
    () => Object.assign(portType, { shape: pick([undefined, { dim: list(dimension) }]) }),
    () => {
      const { domain = '', type, since } = pick(registeredOps()).definition;
      Object.assign(node, { domain, opType: type }, pick([{}, { attribute: [] }]));
      file.opsetImport = [...file.opsetImport.filter((one) => one.domain !== domain), { domain, version: pick(since) }];
    },
  ];
}

/** The case of a seed is the same on every run, as long as the test models are. */
export function fuzzCase(seed: number) {
  const random = new Random(seed);
  const below = (count) => Math.floor(random.uniform() * count);
  const pick = (items) => items[below(items.length)];
  const { title, bytes: whole, feeds } = pick(below(10) === 0 ? corpus.slice(0, Object.keys(SAMPLES).length) : corpus);
  let bytes = whole.slice();
  if (below(10) === 0) bytes[below(bytes.length)] = pick([0, 1, 127, 255, below(256)]);
  else {
    for (let round = pick([1, 1, 2, 3]); round > 0; round--) {
      const file = decode('ModelProto', bytes);
      pick(mutationsOf(file, pick))();
      bytes = encode('ModelProto', file);
    }
  }
  return { title, bytes, feeds };
}

/** The model's old feeds where they still fit, and else zeros. */
function feedsFor({ inputs }, old) {
  const feedFor = ({ name, type, shape }) => {
    const given = Object.hasOwn(old, name) ? old[name] : undefined;
    if (!ANY.includes(type)) return given ?? [];
    const dims = shape?.map((dim, axis) => (typeof dim === 'number' ? dim : (given?.dims[axis] ?? 2))) ??
      given?.dims ?? [2];
    if (given?.type === type && String(given.dims) === String(dims)) return given;
    return dims.reduce((size, dim) => size * (dim || 1), 1) <= LARGEST_FEED ? zeros(type, dims) : undefined;
  };
  return Object.fromEntries(inputs.map((port) => [port.name, feedFor(port)]));
}

const hasLoop = (graph) => graph.ops.some((op) => op.definition.type === 'Loop' || op.subgraphs.some(hasLoop));

/** A changed byte can make a result that is within the limits, and takes the reference backend minutes. */
const isSlow = ({ maybeShape }) =>
  isStatic(maybeShape) && sizeOf(maybeShape) > LARGEST_COMPUTED && sizeOf(maybeShape) <= LIMITS.tensorElements;

/** The graph with the shapes of its feeds, which may make sizes known that the file only names. */
const sizedBy = ({ graph }, feeds) =>
  rebuild(graph, {
    source: ({ name, constant }, b) =>
      !constant && feeds[name]?.dims ? b.graph.addInput(name, typeOfData(feeds[name])) : undefined,
  });

/** Gives how far the case came. It throws only what is no coded error. */
export async function tryCase({ bytes, feeds }, backend): Promise<'refused' | 'loaded' | 'ran'> {
  const unlessCoded = async (work) => {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof OnnxgradError)) throw error;
    }
  };
  const model = await unlessCoded(() => loadModel(bytes));
  if (!model) return 'refused';
  String(model);
  encodeModel(model);
  await unlessCoded(() => encodeModel(model.extract({})));
  const graph = (await unlessCoded(() => sizedBy(model, feedsFor(model, feeds)))) ?? model.graph;
  // A damaged Loop may be valid and never end.
  if (hasLoop(graph) || [...graph.values()].some(isSlow)) return 'loaded';
  const executor = await unlessCoded(() => Executor.create(model, { backend, threads: 1 }));
  const results =
    executor && (await unlessCoded(() => executor.run(feedsFor(model, feeds))).finally(() => executor.dispose()));
  return results ? 'ran' : 'loaded';
}
