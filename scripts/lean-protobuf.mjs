// protobufjs is CommonJS, so no bundler drops its unused parts. This esbuild plugin does.
// test/bundle.test.ts holds the result against the whole library.
import { readFileSync } from 'node:fs';
import { parseAst } from 'vite';

/** protobufjs uses `long` only to hold the two halves of an int64, and to parse one. */
const LONG = `module.exports = class Long {
  static isLong = true;
  constructor(low, high) {
    this.low = low;
    this.high = high;
  }
  static fromString = (text) => new Long(...new Int32Array(BigInt64Array.of(BigInt(text)).buffer));
};`;

/** What takes the place of the modules for services and for Node's Buffer. */
const STAND_INS = {
  rpc: '',
  roots: '',
  'util/aspromise': '',
  'util/eventemitter': '',
  reader_buffer: 'exports._configure = () => {};',
  writer_buffer: 'exports._configure = () => {};',
};

/** The statements that define methods for types that ONNX does not have, and helpers for reflection and generated code. */
const UNUSED = [
  /^(Reader|Writer)\.prototype\.(sint|s?fixed|bool|uint32s|stringVerify|finishInto)\w* =/,
  /^util\.(isset|rawField|long(To|From)\w+|boolFromKey|key\w+Re|makeProp|lcFirst|newError|ProtocolError|oneOf\w+|toJSONOptions) =/,
  /^LongBits\.(fromHash|prototype\.(toHash|zzEncode|length)) =/,
  /^(base64\.(encode|test)|utf8\.readStrict) =/,
];

function withoutUnused(text) {
  const statements = parseAst(text).body.map(({ start, end }) => text.slice(start, end));
  const used = statements.filter((statement) => !UNUSED.some((pattern) => pattern.test(statement)));
  // This also drops the arithmetic for hosts without typed arrays.
  return used.join('\n').replaceAll(/typeof Float(32|64)Array !== "undefined"/g, 'true');
}

export const leanProtobuf = {
  name: 'lean-protobuf',
  setup(build) {
    build.onLoad({ filter: /node_modules[/\\]long[/\\]/ }, () => ({ contents: LONG }));
    build.onLoad({ filter: /node_modules[/\\]protobufjs[/\\]src[/\\]/ }, ({ path }) => {
      const [, name] = path.replaceAll('\\', '/').match(/protobufjs\/src\/(.*)\.js$/);
      return { contents: STAND_INS[name] ?? withoutUnused(readFileSync(path, 'utf8')) };
    });
  },
};
