/** What a program imports from onnxruntime. */
import { env, Tensor } from 'onnxruntime-common';
import { InferenceSession } from './session.js';

export type { OnnxValue, TypedTensor } from 'onnxruntime-common';
export { env, InferenceSession, Tensor };

/** For `import ort from …`. */
export default { env, InferenceSession, Tensor };
