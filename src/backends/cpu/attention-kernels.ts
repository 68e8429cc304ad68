import { type AttentionOperands, attention, attentionGradient } from '../../kernels/attention/index.js';
import { AttendGradOp, AttendOp, computesInFloat32 } from '../../ops/attention/attend.js';
import { entryOf } from '../compiled/view-kernels.js';
import type { CpuSchedule } from './schedule.js';

export const ATTENTION_KERNELS = [
  entryOf<CpuSchedule, AttendOp>({
    opClass: AttendOp,
    types: ['float32'],
    accepts: computesInFloat32,
    lower: (s, op, inputs, { sizes }) =>
      attention(s, op.nameInputs(inputs) as AttentionOperands, op.attrs, sizes.dimsOf(op.outputs[0])),
  }),
  entryOf<CpuSchedule, AttendGradOp>({
    opClass: AttendGradOp,
    types: ['float32'],
    accepts: computesInFloat32,
    lower: (s, op, inputs) =>
      attentionGradient(s, op.nameInputs(inputs) as Parameters<typeof attentionGradient>[1], op.attrs),
  }),
];
