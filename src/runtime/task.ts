/** Work that may have to wait for a device, written once for callers that can wait and callers that cannot. */
import { fail } from '../ir/errors.js';

export type Task<T> = Generator<Promise<unknown>, T, unknown>;

/** `yield* settled(x)` is a task's `await x`, which costs nothing if `x` is no promise. */
export function* settled<T>(value: T | Promise<T>): Task<T> {
  return value instanceof Promise ? ((yield value) as T) : value;
}

export function finishNow<T>(task: Task<T>): T {
  const step = task.next();
  if (step.done) return step.value;
  step.value.catch(() => {});
  return fail('INVALID_ARGUMENT', 'This backend cannot run synchronously: use `await executor.run()`.');
}

/** Gives a promise only if the task had to wait. */
export function finish<T>(task: Task<T>, step = task.next()): T | Promise<T> {
  if (step.done) return step.value;
  return step.value.then(
    (value) => finish(task, task.next(value)),
    (error) => finish(task, task.throw(error)),
  );
}
