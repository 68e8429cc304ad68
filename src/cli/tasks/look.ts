/** How a model takes pictures: by the flags, by what it was trained with, by its input, and by what is published with it. */

import { formatNumber } from '../../data/wording.js';
import { isFloat } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import type { Model, Port } from '../../ir/model.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, reshaped, tensorOf } from '../../ir/tensor-tools.js';
import type { Scaling } from '../data/conform.js';
import { formatPort, typeOf } from '../data/examples.js';
import { configBeside, type Published } from '../published.js';
import { intakeOf, type Look } from '../task.js';

export interface LookFlags extends Scaling {
  readonly imageSize?: number;
}

const USUAL_SIZE = 224;
/** That of ImageNet, which most published models of photos were trained on. */
const USUAL_COLOURS = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

const hasScaling = (given: Scaling | undefined): given is Scaling =>
  (given?.scale ?? given?.mean ?? given?.std) !== undefined;

function imageInputOf({ inputs }: Model) {
  const [port] = inputs;
  const shape = port?.shape?.length === 3 ? port.shape.toSpliced(1, 0, 1) : port?.shape;
  const isChannels = (axis: number) => shape?.[axis] === 1 || shape?.[axis] === 3;
  const channelsLast = !isChannels(1) && isChannels(3);
  const channels = shape?.[channelsLast ? 3 : 1];
  if (
    inputs.length !== 1 ||
    shape?.length !== 4 ||
    (typeof channels === 'number' && channels !== 1 && channels !== 3)
  ) {
    const takes = inputs.map((input) => `${quote(input.name)}, ${formatPort(input)}`).join('; ');
    fail(
      'SHAPE_MISMATCH',
      `Pictures need a model with one input, such as [batch, 3, 224, 224]. This one takes ${takes}.`,
    );
  }
  const [height, width] = shape.slice(channelsLast ? 1 : 2).map((dim) => (typeof dim === 'number' ? dim : undefined));
  return { port, height, width, channels: channels === 1 ? 1 : 3, channelsLast } as const;
}

/** Transformers has `preprocessor_config.json`, and timm a part of `config.json`. */
async function publishedLook(path: string): Promise<Scaling & { readonly size?: number }> {
  type Size = number | { height?: number; shortest_edge?: number } | undefined;
  const timm = (await configBeside(path, 'config.json')).pretrained_cfg as
    | (Scaling & { input_size?: number[] })
    | undefined;
  if (timm) return { mean: timm.mean, std: timm.std, size: timm.input_size?.at(-1) };
  const config = await configBeside(path, 'preprocessor_config.json');
  const size = ((config.do_center_crop !== false && config.crop_size) || config.size) as Size;
  return {
    size: typeof size === 'number' ? size : (size?.height ?? size?.shortest_edge),
    scale: config.do_rescale === false ? 1 : (config.rescale_factor as number | undefined),
    ...(config.do_normalize === false
      ? { mean: [0] }
      : { mean: config.image_mean as number[], std: config.image_std as number[] }),
  };
}

export async function lookOf({ model, path }: Published, flags: LookFlags, notes: string[]): Promise<Look> {
  const { port, channels, channelsLast, ...fixed } = imageInputOf(model);
  const saved = intakeOf(model, 'pictures');
  const published = saved ? {} : await publishedLook(path);
  if (flags.imageSize && [fixed.height, fixed.width].some((size) => size && size !== flags.imageSize))
    fail(
      'INVALID_ARGUMENT',
      `--image-size ${flags.imageSize} does not fit the model, which takes ${formatPort(port)}.`,
    );
  const sizeAlong = (side: 'width' | 'height') =>
    fixed[side] ?? flags.imageSize ?? saved?.[side] ?? published.size ?? USUAL_SIZE;
  const size = { width: sizeAlong('width'), height: sizeAlong('height'), channels, channelsLast };
  if (!isFloat(typeOf(port))) return { ...size, scale: 1, mean: [0], std: [1] };
  const arrays = intakeOf(model, 'arrays');
  const known = [
    flags,
    saved,
    hasScaling(arrays) ? { ...arrays, scale: arrays.scale ?? 1 } : undefined,
    published,
  ].find(hasScaling);
  const { mean = [0], std = [1], scale } = known ?? (channels === 3 ? (USUAL_COLOURS as Scaling) : {});
  // A mean such as 127.5 is in bytes.
  const look = { ...size, scale: scale ?? (mean.some((x) => x > 1) ? 1 : 1 / 255), mean, std };
  if (!known) notes.push(`The model does not say how its pictures are scaled. Took ${formatScaling(look)}.`);
  return look;
}

export const formatScaling = ({ scale, mean, std }: Look): string =>
  `--scale ${Math.abs(scale * 255 - 1) < 1e-6 ? '1/255' : formatNumber(scale)} --mean ${mean} --std ${std}`;

/** In the input's type, and without the axis of a single channel where it has none. */
export function imageFeeds({ inputs }: Model, images: Tensor): Record<string, Tensor> {
  const port: Port = inputs[0];
  const x = port.shape?.length === 3 ? reshaped(images, images.dims.toSpliced(1, 1)) : images;
  return { [port.name]: port.type === x.type ? x : tensorOf(typeOf(port), numbersOf(x), x.dims) };
}
