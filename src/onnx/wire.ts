/** Walks messages by their schema. protobufjs reads and writes each value. */
import protobuf from 'protobufjs/minimal.js';
import { type FieldSpec, type MessageType, SCHEMA, type ScalarType } from './schema.js';

/** Fields that the schema lacks are kept as they were in the file, in a property that is not enumerated. */
type Message = Record<string, unknown> & { $unknowns?: Uint8Array[] };
type NumberType = Exclude<ScalarType, 'string' | 'bytes'>;

const VARINT = 0;
const FIXED64 = 1;
const DELIMITED = 2;
const FIXED32 = 5;

const SCALARS: Readonly<Record<ScalarType, readonly [wireType: number, absent: unknown]>> = {
  int32: [VARINT, 0],
  int64: [VARINT, 0],
  uint64: [VARINT, 0],
  float: [FIXED32, 0],
  double: [FIXED64, 0],
  string: [DELIMITED, ''],
  bytes: [DELIMITED, new Uint8Array()],
};

const isScalar = (type: FieldSpec[1]): type is ScalarType => type in SCALARS;

interface Field {
  readonly name: string;
  readonly number: number;
  readonly type: FieldSpec[1];
  readonly form: FieldSpec[2];
  readonly wireType: number;
}

class Layout {
  readonly fields: Field[] = [];
  readonly byNumber: (Field | undefined)[] = [];
  /** The prototype of decoded messages, so that a field is an own property only if the file had it. */
  readonly #defaults: Message = {};

  constructor(specs: Readonly<Record<string, FieldSpec>>) {
    for (const [name, [number, type, form]] of Object.entries(specs)) {
      const [wireType, absent] = isScalar(type) ? SCALARS[type] : [DELIMITED, null];
      const field = { name, number, type, form, wireType };
      this.fields.push(field);
      this.byNumber[number] = field;
      if (!form) this.#defaults[name] = absent;
    }
  }

  empty(): Message {
    const message: Message = Object.create(this.#defaults);
    for (const { name, form } of this.fields) if (form) message[name] = [];
    return message;
  }
}

const LAYOUTS = Object.fromEntries(Object.entries(SCHEMA).map(([type, specs]) => [type, new Layout(specs)]));

function checkDepth(depth: number): void {
  if (depth > protobuf.util.recursionLimit) throw new Error('max depth exceeded');
}

function readValue(reader: protobuf.Reader, { type }: Field, depth: number, earlier?: unknown): unknown {
  if (isScalar(type)) return reader[type]();
  const outerEnd = reader.len;
  const end = reader.size() + reader.pos;
  if (end > outerEnd) throw new RangeError('index out of range');
  reader.len = end;
  const message = readMessage(reader, type, depth + 1, earlier as Message | null);
  reader.len = outerEnd;
  return message;
}

/** Reads up to `reader.len`. A message that comes twice in one field is merged into the `earlier` one. */
export function readMessage(reader: protobuf.Reader, type: MessageType, depth = 0, earlier?: Message | null): object {
  checkDepth(depth);
  const layout = LAYOUTS[type];
  const message = earlier ?? layout.empty();
  while (reader.pos < reader.len) {
    const start = reader.pos;
    const tag = reader.tag();
    const wireType = tag & 7;
    const field = layout.byNumber[tag >>> 3];
    if (field?.wireType === wireType) {
      if (field.form) (message[field.name] as unknown[]).push(readValue(reader, field, depth));
      else message[field.name] = readValue(reader, field, depth, message[field.name]);
    } else if (field?.form && wireType === DELIMITED) {
      reader[`${field.type as NumberType}s`](message[field.name] as never);
    } else {
      reader.skipType(wireType, depth, tag >>> 3);
      if (!message.$unknowns) Object.defineProperty(message, '$unknowns', { value: [], writable: true });
      message.$unknowns?.push(reader.raw(start, reader.pos));
    }
  }
  if (reader.pos > reader.len) throw new RangeError('index out of range');
  return message;
}

function writeValue(writer: protobuf.Writer, { number, type, wireType }: Field, value: unknown, depth: number): void {
  writer.uint32((number << 3) | wireType);
  if (isScalar(type)) writer[type](value as never);
  else writeMessage(writer.fork(), type, value as object, depth + 1).ldelim();
}

export function writeMessage(writer: protobuf.Writer, type: MessageType, message: object, depth = 0): protobuf.Writer {
  checkDepth(depth);
  for (const field of LAYOUTS[type].fields) {
    const value = (message as Message)[field.name];
    if (value === undefined || value === null) continue;
    const list = value as ArrayLike<unknown>;
    if (field.form === 'repeated') for (let i = 0; i < list.length; i++) writeValue(writer, field, list[i], depth);
    else if (field.form === 'packed') {
      if (list.length > 0)
        writer.uint32((field.number << 3) | DELIMITED)[`${field.type as NumberType}s`](list as never);
    } else if (Object.hasOwn(message, field.name)) writeValue(writer, field, value, depth);
  }
  for (const bytes of (message as Message).$unknowns ?? []) writer.raw(bytes);
  return writer;
}
