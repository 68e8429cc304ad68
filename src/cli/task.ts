/** What `train` saves in a model's metadata, so that `predict` needs nothing else. */
import type { ImageOptions } from '../data/images.js';
import { fail, quote } from '../ir/errors.js';
import type { Model } from '../ir/model.js';
import { parseObject } from '../toolkit.js';
import type { Scaling } from './data/conform.js';

export const TASK_KEY = 'onnxgrad.task';
export const TOKENIZER_KEY = 'onnxgrad.tokenizer';
const VERSION = 1;

export interface TableColumn {
  readonly name: string;
  /** The model's input for it. */
  readonly input: string;
  /** In the order of their codes. A column without them holds numbers. */
  readonly categories?: readonly string[];
}

export type Look = Required<Pick<ImageOptions, 'width' | 'height' | 'channels' | 'channelsLast' | keyof Scaling>>;

/** How the data becomes the model's inputs. */
export type Intake =
  | ({ readonly kind: 'arrays' } & Scaling)
  | { readonly kind: 'table'; readonly columns: readonly TableColumn[] }
  | ({ readonly kind: 'pictures' } & Look)
  | { readonly kind: 'text'; readonly column: string; readonly maxLength: number }
  | { readonly kind: 'language'; readonly isChat: boolean };

/** What an output means: one of several classes, a yes or no for each label, or numbers. */
export interface Answer {
  readonly kind: 'class' | 'labels' | 'numbers';
  readonly output: string;
}

export interface Task {
  readonly intake: Intake;
  readonly answer?: Answer;
  /** The column that held the right answers. */
  readonly target?: string;
}

export const encodeTask = (task: Task): string => JSON.stringify({ version: VERSION, ...task });

/** Nothing for a model that `train` has not saved, or that version 0.1.0 saved. */
export function taskOf(model: Model | undefined): Task | undefined {
  const text = model?.metadata.get(TASK_KEY);
  if (text === undefined) return undefined;
  const subject = `The model's metadata ${quote(TASK_KEY)}`;
  const task = parseObject(text, subject) as Partial<Task> & { version?: unknown };
  if (task.version !== VERSION)
    fail('INVALID_FILE', `${subject} has version ${task.version}, and this onnxgrad reads version ${VERSION}.`);
  if (!task.intake?.kind) fail('INVALID_FILE', `${subject} is damaged.`);
  return task as Task;
}

export function intakeOf<Kind extends Intake['kind']>(
  model: Model | undefined,
  kind: Kind,
): Extract<Intake, { kind: Kind }> | undefined {
  const intake = taskOf(model)?.intake;
  return intake?.kind === kind ? (intake as Extract<Intake, { kind: Kind }>) : undefined;
}
