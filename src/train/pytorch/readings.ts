/** What each of a model's weights is in a state dict. */
import { isFloat } from '../../ir/dtype.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { measures } from '../../ops/core/weight-flow.js';
import { isLoraPart } from '../../passes/lora.js';
import { PACKED_NAME, projectionsOf } from '../../passes/packed-projections.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { isBatchNorm, STATISTICS } from '../../passes/training-mode.js';
import { biasAfter, fromGenai, isFromGenai, isMadeUp, isOfLayers, moduleOf, unquantized, withDots } from './modules.js';
import { columns, type Piece, plain, recurrentPieces } from './pieces.js';

/** A node that takes a constant, as it is or after these ops. */
export interface Use {
  readonly op: Op;
  readonly position: number;
  readonly moves: readonly Op[];
}

export interface Reading {
  readonly constant: Value;
  readonly use: Use;
  /** The ways in which a state dict may hold it. The first is the one to write. */
  readonly forms: readonly (readonly Piece[])[];
  /** A name for it as a constant of its own, from which the same key and layout follow. */
  readonly ownName: string;
  /** A buffer, such as a table of positions, need not be there. */
  readonly isOptional: boolean;
}

/** Ends the key of a weight that has no counterpart in PyTorch. */
export const FOLDED = '.folded';

function usesOf(value: Value, moves: readonly Op[] = []): Use[] {
  return value.uses.flatMap(({ op, position }): Use[] => {
    if (measures(op)) return [];
    const isMove = isOp(op, 'Identity', 'Cast') || (isOp(op, 'Transpose') && value.maybeShape?.length === 2);
    return isMove ? usesOf(op.outputs[0], [...moves, op]) : [{ op, position, moves }];
  });
}

export const isStatistic = ({ op, position }: Use): boolean => isBatchNorm(op) && position >= STATISTICS[0];

/** What PyTorch's layers call the tensor at this input. */
function roleOf({ op, position }: Use): string | undefined {
  const { type } = op.definition;
  if (type === 'Add') return 'bias';
  if (type === 'Mul' || (type === 'Gather' && position === 0)) return 'weight';
  const first = type.startsWith('Skip') ? 2 : 1;
  if (!/^(MatMul|Gemm|Conv|ConvTranspose|PRelu|.*Normalization)$/.test(type) || position < first) return undefined;
  return ['weight', 'bias', 'running_mean', 'running_var'][position - first];
}

/** Whether the constant is [in, out], where a Linear has [out, in]. */
function isTransposed({ op, position, moves }: Use, { rank }: Value): boolean {
  const takesInOut = position === 1 && isOp(op, 'MatMul', 'Gemm') && !(op.attrs as { transB?: boolean }).transB;
  const swaps = moves.filter((move) => isOp(move, 'Transpose') && (move.attrs as { perm?: number[] }).perm?.[0] !== 0);
  return rank === 2 && takesInOut !== (swaps.length % 2 === 1);
}

/** Both exporters fold a BatchNorm into the Conv before it, which shows in the name of the bias. */
function isFolded({ op }: Use): boolean {
  return isOp(op, 'Conv') && /onnx::Conv_|\.weight_bias$/.test(op.inputs[2]?.name ?? '');
}

/** The older exporter stores equal tensors once, and gives each its name back by an Identity. */
function nameAt({ moves }: Use, constant: Value): string {
  const alias = isOp(moves[0], 'Identity') ? moves[0].outputs[0].name : '';
  return /^[\w./]+\.[a-z_]+$/.test(alias) ? alias : unquantized(constant.name);
}

class Reader {
  /** For each module, the weights of its recurrent layers so far. */
  readonly #layers = new Map<string, Value[]>();

  constructor({ graph }: AnyModel) {
    for (const op of graph.ops.filter((one) => isOp(one, 'RNN', 'GRU', 'LSTM'))) {
      const weight = op.inputs[1] as Value;
      const module = moduleOf(op, weight.name, false) ?? '';
      this.#layers.set(module, [...new Set([...(this.#layers.get(module) ?? []), weight])]);
    }
  }

  #recurrent({ op, position }: Use, { dims }: Value): Piece[] {
    const weight = op.inputs[1] as Value;
    const module = moduleOf(op, weight.name, false) ?? '';
    const layer = this.#layers.get(module)?.indexOf(weight) ?? 0;
    return recurrentPieces(module && `${module}.`, layer, op.definition.type, position, dims);
  }

  formsOf(constant: Value, use: Use, isShared: boolean): Piece[][] {
    const { op, position } = use;
    const { dims } = constant;
    const name = nameAt(use, constant);
    const asNamed = [[plain(withDots(name), dims)]];
    if (isFolded(use)) return [[plain(withDots(name) + FOLDED, dims)]];
    if (isOp(op, 'RNN', 'GRU', 'LSTM') && position >= 1 && position <= 3) return [this.#recurrent(use, constant)];
    const role = roleOf(use);
    const module = role && moduleOf(op, name, isShared && name === unquantized(constant.name));
    if (!module) return asNamed;
    // A tensor that has kept its name has kept its layout, even if it is no Linear's.
    const isOwn = withDots(name).startsWith(`${module}.`) || (!name.includes('.') && !isOp(op, 'MatMul', 'Gemm'));
    // A new BatchNorm's mean and variance equal its bias and weight, and may be stored as those.
    const isBorrowed = isShared && isStatistic(use) && name === unquantized(constant.name);
    if (isOwn && !isBorrowed && !isMadeUp(name) && !isOfLayers(name)) return asNamed;

    const key = `${module}.${biasAfter(op)?.endsWith('in_proj_bias') ? 'in_proj_weight' : role}`;
    const transposed = isTransposed(use, constant);
    const whole = [transposed ? columns(key, dims) : plain(key, dims)];
    const parts = projectionsOf(op, key, dims.at(-1) ?? 0).map(({ name: part, start, end }) => {
      const partKey = key.replace(PACKED_NAME, part);
      return transposed ? columns(partKey, dims, start, end) : plain(partKey, [end - start], start);
    });
    return parts.length > 0 && (transposed || dims.length === 1) ? [parts, whole] : [whole];
  }
}

/** Where two made-up tensors would have one key, as in a module with two products, neither is sure to be it. */
function withoutClashes(readings: readonly Reading[]): Reading[] {
  const owners = new Map<string, Set<Value>>();
  for (const { constant, forms } of readings) {
    const { key } = forms[0][0];
    owners.set(key, (owners.get(key) ?? new Set()).add(constant));
  }
  return readings.map((reading) => {
    const { constant, forms } = reading;
    const clashes = (owners.get(forms[0][0].key)?.size ?? 0) > 1 && !constant.name.includes('.');
    return clashes ? { ...reading, forms: [[plain(withDots(constant.name), constant.dims)]] } : reading;
  });
}

/** One for each node that takes a weight, a running statistic or a named buffer. `rename` changes the keys. */
export function readingsOf(model: AnyModel, rename: (key: string) => string): Reading[] {
  const reader = new Reader(model);
  const { constants } = model.graph;
  const translate = isFromGenai(constants.map(({ name }) => name)) ? fromGenai : (key: string) => key;
  const readings = constants.flatMap((constant): Reading[] => {
    if (!isFloat(constant.dtype) || isLoraPart(constant.name)) return [];
    const uses = usesOf(constant);
    const isOptional = !constant.isParameter && !uses.some(isStatistic);
    if (isOptional && isMadeUp(constant.name)) return [];
    const formsAt = (use: Use) =>
      isOptional ? [[plain(withDots(constant.name), constant.dims)]] : reader.formsOf(constant, use, uses.length > 1);
    return uses.map((use) => {
      const forms = formsAt(use);
      const [{ key, step }] = forms[forms.length - 1];
      return { constant, use, forms, isOptional, ownName: step === 1 ? key : key.replace(/\.(\w+)$/, '/$1') };
    });
  });
  const renamed = (piece: Piece): Piece => ({ ...piece, key: rename(translate(piece.key)) });
  return withoutClashes(readings).map((reading) => ({
    ...reading,
    forms: reading.forms.map((pieces) => pieces.map(renamed)),
  }));
}
