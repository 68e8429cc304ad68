/** Moving lanes about on x86-64: into vectors, out of them, and between them. */
import { FLOAT32, INTEGER32, MOVE, type Virtual } from '../code.js';
import type { Selector } from '../selector.js';
import { isReal, type Value } from '../values.js';
import { AVX2, AVX512, CONVERSIONS, INTEGER, PACKED } from './forms.js';
import { hasAvx512 } from './operands.js';
import { XMM } from './scalars.js';

/** The lanes in 128 bits. Most shuffles do the same in each such block, and cannot reach into another. */
const BLOCK = 4;

/** AVX-512 keeps bools as the bits of a mask register. This gives them a lane each, like any other vector. */
function inLanes(s: Selector, vector: Value): Virtual {
  const virtual = s.use(vector);
  return virtual.bank === 'mask' ? s.make(AVX512.vpmovm2d, s.vectorShape, virtual) : virtual;
}

/** Lanes that were filled from scalar bools hold 0 or 1. */
function fromScalars(s: Selector, value: Value, lanes: Virtual): Virtual {
  return value.type === 'bool' ? s.make(PACKED.vpcmpgtd, s.shapeOf(value), lanes, s.integers(0)) : lanes;
}

export function broadcast(s: Selector, scalar: Virtual): Virtual {
  if (scalar.bank === 'vector') return s.make(PACKED.vbroadcastss, s.vectorShape, scalar);
  if (hasAvx512(s)) return s.make(AVX512.vpbroadcastd, s.vectorShape, scalar);
  return broadcast(s, s.make(CONVERSIONS.vmovd, FLOAT32, scalar));
}

export const splat = (s: Selector, value: Value): Virtual =>
  fromScalars(s, value, broadcast(s, s.use(value.operands[0])));

/** No load is folded into these: the addresses of all lanes would then have to wait in registers. */
function packBlock(s: Selector, lanes: readonly Value[]): Virtual {
  const [first, ...others] = lanes.map((lane) => s.use(lane));
  const insert = (block: Virtual, lane: Virtual, position: number) =>
    lane.bank === 'vector'
      ? s.make(PACKED.vinsertps, XMM, block, lane, position << 4)
      : s.make(PACKED.vpinsrd, XMM, block, lane, position);
  const start = first.bank === 'vector' ? first : s.make(CONVERSIONS.vmovd, XMM, first);
  return others.reduce((block, lane, i) => insert(block, lane, i + 1), start);
}

export function pack(s: Selector, value: Value): Virtual {
  const block = (number: number) => packBlock(s, value.operands.slice(number * BLOCK, (number + 1) * BLOCK));
  let packed = block(0);
  for (let number = 1; number < value.operands.length / BLOCK; number++) {
    packed = s.make(PACKED.vinsertf128, s.vectorShape, packed, block(number), number);
  }
  return fromScalars(s, value, packed);
}

export function lane(s: Selector, vector: Value, position: number): Virtual {
  const whole = inLanes(s, vector);
  const number = Math.floor(position / BLOCK);
  const within = position % BLOCK;
  const block = number === 0 ? s.make(MOVE, XMM, whole) : s.make(PACKED.vextractf128, XMM, whole, number);
  if (isReal(vector))
    return within === 0 ? s.make(MOVE, FLOAT32, block) : s.make(PACKED.vshufps, FLOAT32, block, block, within);
  const integer = s.make(PACKED.vpextrd, INTEGER32, block, within);
  return vector.type === 'bool' ? s.make(INTEGER.andImmediate, INTEGER32, integer, 1) : integer;
}

/** A shuffle that does the same within each block, in one instruction and with no table. */
function shuffleWithinBlocks(s: Selector, sources: readonly Virtual[], lanes: readonly number[]): Virtual | undefined {
  const count = lanes.length;
  const isRepeated = lanes.every((pick, lane) => pick === lanes[lane % BLOCK] + lane - (lane % BLOCK));
  if (!isRepeated || lanes.slice(0, BLOCK).some((pick) => pick % count >= BLOCK)) return undefined;
  const from = lanes.slice(0, BLOCK).map((pick) => sources[Math.floor(pick / count)]);
  const picks = lanes.slice(0, BLOCK).reduce((bits, pick, lane) => bits | ((pick % count) << (2 * lane)), 0);
  if (from[0] === from[1] && from[2] === from[3]) return s.make(PACKED.vshufps, s.vectorShape, from[0], from[2], picks);
  const interleave =
    picks === 0b01_01_00_00 ? PACKED.vunpcklps : picks === 0b11_11_10_10 ? PACKED.vunpckhps : undefined;
  return interleave && from[0] === from[2] && from[1] === from[3]
    ? s.make(interleave, s.vectorShape, from[0], from[1])
    : undefined;
}

function shuffleAnyhow(s: Selector, first: Virtual, second: Virtual, lanes: readonly number[]): Virtual {
  const shape = s.vectorShape;
  const movesBlocks = lanes.every((pick, lane) => pick === (lanes[lane - (lane % BLOCK)] & -BLOCK) + (lane % BLOCK));
  if (movesBlocks && !hasAvx512(s)) {
    return s.make(AVX2.vperm2f128, shape, first, second, lanes[0] / BLOCK + ((lanes[BLOCK] / BLOCK) << 4));
  }
  // These instructions ignore the bits of a pick that are too high for them.
  const picks = s.integers(...lanes);
  const permute = (vector: Virtual) => s.make(PACKED.vpermps, shape, picks, vector);
  if (first === second) return permute(first);
  if (hasAvx512(s)) return s.make(AVX512.vpermt2ps, shape, first, picks, second);
  const fromSecond = lanes.reduce((bits, pick, lane) => bits | (Number(pick >= lanes.length) << lane), 0);
  return s.make(AVX2.vblendps, shape, permute(first), permute(second), fromSecond);
}

export function shuffle(s: Selector, value: Value, lanes: readonly number[]): Virtual {
  const [first, second] = value.operands.map((operand) => inLanes(s, operand));
  const result = shuffleWithinBlocks(s, [first, second], lanes) ?? shuffleAnyhow(s, first, second, lanes);
  const shape = s.shapeOf(value);
  return shape.bank === 'mask' ? s.make(AVX512.vpmovd2m, shape, result) : result;
}
