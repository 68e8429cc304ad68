/** What models and values remember of the file that they came from. */
import type { Value } from '../ir/graph.js';
import type { Origin } from '../ir/model.js';
import type { Tensor } from '../ir/tensor.js';
import type {
  AttributeProto,
  ModelProto,
  NodeProto,
  SparseTensorProto,
  TensorProto,
  ValueInfoProto,
} from './messages.js';

/** The message that a constant is stored in. A node is a Constant whose value is no dense tensor. */
export type Holder = TensorProto | SparseTensorProto | NodeProto;

export interface Slot {
  readonly holder: Holder;
  /** Set where the holder has given up its data. */
  readonly refill?: (data: Tensor) => TensorProto;
  /** Set where the holder is a node that has the data as a list, in this attribute. */
  readonly attribute?: (data: Tensor) => AttributeProto;
}

export interface ModelOrigin extends Origin {
  readonly file: ModelProto;
  /** Where the file stores each constant of the model, by name. Those of functions and upgrades have no place. */
  readonly slots: ReadonlyMap<string, Slot>;
  /** Each constant as it was read, by name. A model with other weights does not keep those alive. */
  readonly asRead: ReadonlyMap<string, WeakRef<Tensor>>;
  /** Set where the model's graph only stands in for the file's. */
  readonly isUnread?: boolean;
}

export interface ValueOrigin {
  readonly info?: ValueInfoProto;
  readonly tensor?: TensorProto;
}

export const originOf = (value: Pick<Value, 'origin'>): ValueOrigin => (value.origin as ValueOrigin | undefined) ?? {};

/** The key of the metadata by which a tensor that onnxgrad wrote says whether it is a weight: 'true' or 'false'. */
export const PARAMETER_KEY = 'onnxgrad.parameter';

/** The key of the metadata that marks an Identity as a `stopGradient`, for which ONNX has no op. */
export const STOP_GRADIENT_KEY = 'onnxgrad.stop_gradient';
