/** What a kind of data hands to the training loop. */
import type { Dataset, Loss, Metrics, Model } from '../../node.js';
import type { Answer, Task } from '../task.js';
import type { TrainFlags } from './flags.js';

export interface Goal {
  /** What messages call the loss. */
  readonly name: string;
  readonly loss: Loss | string;
  readonly metrics: Metrics;
  readonly classes?: readonly string[];
  /** With the name of the right answers in a batch. Absent where the output is no one answer for each row. */
  readonly answer?: Answer & { readonly target: string };
}

export interface Side {
  readonly data: Dataset;
  readonly rows: number;
}

export interface TrainingSpec {
  /** With the defaults for this kind of data. */
  readonly flags: TrainFlags;
  /** What is trained. */
  readonly model: Model;
  /** What is saved with the trained weights, where `model` is only a part of it. */
  readonly whole?: Model;
  readonly goal: Goal;
  readonly training: Side;
  readonly validation: Side | undefined;
  /** A hash of the training data, for `--resume`. */
  readonly dataId: string;
  /** What was decided, as rows of a name and a text. */
  readonly overview: readonly (readonly string[])[];
  readonly task: Omit<Task, 'answer'>;
  readonly metadata?: Readonly<Record<string, string | undefined>>;
  /** Writes what goes beside the saved model. Gives notes. */
  saveMore?(): Promise<string[]>;
  dispose?(): void;
}
