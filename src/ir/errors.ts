/** What went wrong, in a form that programs can test. Codes are added over time, and never renamed. */
export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'INVALID_FILE'
  | 'INVALID_GRAPH'
  | 'INVALID_TENSOR'
  | 'INVALID_ATTRIBUTE'
  | 'INVALID_FEED'
  | 'INVALID_DATA'
  | 'SHAPE_MISMATCH'
  | 'TYPE_MISMATCH'
  | 'UNKNOWN_SHAPE'
  | 'UNKNOWN_NAME'
  | 'NAME_CLASH'
  | 'UNSUPPORTED_OP'
  | 'NO_GRADIENT'
  | 'NO_KERNEL'
  | 'INDEX_OUT_OF_RANGE'
  | 'LIMIT_EXCEEDED'
  | 'OUT_OF_MEMORY'
  | 'EXTERNAL_DATA'
  | 'IO_ERROR'
  | 'BACKEND_UNAVAILABLE'
  | 'DEVICE_LOST'
  | 'NOTHING_TO_TRAIN'
  | 'NON_FINITE'
  | 'CHECKPOINT_MISMATCH'
  | 'REPLICA_MISMATCH'
  | 'REPLICA_FAILED'
  | 'ABORTED'
  | 'DISPOSED';

/** Every error that onnxgrad throws on purpose. */
export class OnnxgradError extends Error {
  override readonly name: string = 'OnnxgradError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function fail(code: ErrorCode, message: string): never {
  throw new OnnxgradError(code, message);
}

/** Runs `work`, and puts `subject` (a node, a file) before the message of a coded error that it throws. */
export function blaming<T>(subject: () => string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof OnnxgradError) error.message = `${subject()}: ${error.message}`;
    throw error;
  }
}

/** As `blaming`, for work that is waited for. */
export async function blamingLater<T>(subject: () => string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    return blaming(subject, () => {
      throw error;
    });
  }
}

/** Users' text, as it stands in a message. */
export const quote = (text: string): string => JSON.stringify(text);

const MOST_NAMES_LISTED = 12;

/** Lines for the end of a message that has several faults to tell. */
export function listLines(lines: readonly string[]): string {
  const rest = lines.length - MOST_NAMES_LISTED;
  const shown = [...lines.slice(0, MOST_NAMES_LISTED), ...(rest > 0 ? [`and ${rest} more`] : [])];
  return shown.map((line) => `\n  ${line}`).join('');
}

/** The end of a message about a name that does not exist: the names that do, the likeliest first. */
export function suggest(name: string, known: Iterable<string>): string {
  const letters = (text: string) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
  const wanted = letters(name);
  const likeness = (other: string) => {
    const candidate = letters(other);
    let shared = 0;
    while (shared < wanted.length && wanted[shared] === candidate[shared]) shared++;
    return shared + (candidate.includes(wanted) ? wanted.length : 0);
  };
  const names = [...known].map((other) => ({ other, score: likeness(other) })).sort((a, b) => b.score - a.score);
  if (names.length === 0) return 'There are none.';
  const listed = names.slice(0, MOST_NAMES_LISTED).map(({ other }) => quote(other));
  const rest = names.length - listed.length;
  return `Choose from ${listed.join(', ')}${rest > 0 ? ` and ${rest} more` : ''}.`;
}
