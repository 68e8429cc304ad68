import type { ErrorCode } from '../ir/errors.js';

export const EXIT = { done: 0, different: 1, usage: 2, badInput: 3, unsupported: 4, failed: 5, bug: 70, stopped: 130 };

export const EXIT_CODES: Readonly<Record<ErrorCode, number>> = {
  INVALID_ARGUMENT: EXIT.usage,
  UNKNOWN_NAME: EXIT.usage,
  NAME_CLASH: EXIT.usage,
  INVALID_FILE: EXIT.badInput,
  INVALID_GRAPH: EXIT.badInput,
  INVALID_TENSOR: EXIT.badInput,
  INVALID_ATTRIBUTE: EXIT.badInput,
  INVALID_FEED: EXIT.badInput,
  INVALID_DATA: EXIT.badInput,
  SHAPE_MISMATCH: EXIT.badInput,
  TYPE_MISMATCH: EXIT.badInput,
  INDEX_OUT_OF_RANGE: EXIT.badInput,
  LIMIT_EXCEEDED: EXIT.badInput,
  EXTERNAL_DATA: EXIT.badInput,
  IO_ERROR: EXIT.badInput,
  CHECKPOINT_MISMATCH: EXIT.badInput,
  UNKNOWN_SHAPE: EXIT.unsupported,
  UNSUPPORTED_OP: EXIT.unsupported,
  NO_GRADIENT: EXIT.unsupported,
  NO_KERNEL: EXIT.unsupported,
  BACKEND_UNAVAILABLE: EXIT.unsupported,
  NOTHING_TO_TRAIN: EXIT.unsupported,
  OUT_OF_MEMORY: EXIT.failed,
  DEVICE_LOST: EXIT.failed,
  NON_FINITE: EXIT.failed,
  DISPOSED: EXIT.bug,
  ABORTED: EXIT.stopped,
};
