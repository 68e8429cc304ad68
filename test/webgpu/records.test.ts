import { describe, test } from 'vitest';
import { allRecords } from '../ops/all-records.js';
import { instantiate, withGradients } from '../ops/harness.js';
import { expectAsReference, hasAdapter } from './harness.js';

describe.skipIf(!hasAdapter)('webgpu agrees with the reference', () => {
  for (const record of allRecords) {
    test(`${record.op} ${record.title ?? ''}`.trim(), async () => {
      const { model, feeds } = await withGradients(instantiate(record));
      await expectAsReference(model, feeds, { fallback: true });
    });
  }
});
