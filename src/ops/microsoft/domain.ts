import { FLOAT, INDEX } from '../../ir/dtype.js';

/** What the definitions of onnxruntime's fused ops share. They are read from files, so they get no builder method. */
export const MICROSOFT = { domain: 'com.microsoft', since: [1], types: { T: FLOAT, M: INDEX }, method: false } as const;
