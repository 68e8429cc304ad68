// @ts-nocheck
// Generated from onnx.proto by `npm run codec`. Do not edit.
import $protobuf from "protobufjs/minimal.js";

const $Reader = $protobuf.Reader, $Writer = $protobuf.Writer, $util = $protobuf.util;
const $Object = $util.global.Object, $undefined = $util.global.undefined, $Error = $util.global.Error, $RangeError = $util.global.RangeError;

const $root = {};

const ModelProto = $root.ModelProto = (() => {

	const ModelProto = function (properties) {
		this.opsetImport = [];
		this.metadataProps = [];
		this.trainingInfo = [];
		this.functions = [];
		this.configuration = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	ModelProto.prototype.irVersion = $util.Long ? $util.Long.fromBits(0,0,false) : 0;
	ModelProto.prototype.producerName = "";
	ModelProto.prototype.producerVersion = "";
	ModelProto.prototype.domain = "";
	ModelProto.prototype.modelVersion = $util.Long ? $util.Long.fromBits(0,0,false) : 0;
	ModelProto.prototype.docString = "";
	ModelProto.prototype.graph = null;
	ModelProto.prototype.opsetImport = $util.emptyArray;
	ModelProto.prototype.metadataProps = $util.emptyArray;
	ModelProto.prototype.trainingInfo = $util.emptyArray;
	ModelProto.prototype.functions = $util.emptyArray;
	ModelProto.prototype.configuration = $util.emptyArray;

	ModelProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.irVersion != null && $Object.hasOwnProperty.call(message, "irVersion"))
			writer.uint32(8).int64(message.irVersion);
		if (message.producerName != null && $Object.hasOwnProperty.call(message, "producerName"))
			writer.uint32(18).string(message.producerName);
		if (message.producerVersion != null && $Object.hasOwnProperty.call(message, "producerVersion"))
			writer.uint32(26).string(message.producerVersion);
		if (message.domain != null && $Object.hasOwnProperty.call(message, "domain"))
			writer.uint32(34).string(message.domain);
		if (message.modelVersion != null && $Object.hasOwnProperty.call(message, "modelVersion"))
			writer.uint32(40).int64(message.modelVersion);
		if (message.docString != null && $Object.hasOwnProperty.call(message, "docString"))
			writer.uint32(50).string(message.docString);
		if (message.graph != null && $Object.hasOwnProperty.call(message, "graph"))
			$root.GraphProto.encode(message.graph, writer.uint32(58).fork(), _depth + 1).ldelim();
		if (message.opsetImport != null && message.opsetImport.length)
			for (let i = 0; i < message.opsetImport.length; ++i)
				$root.OpsetProto.encode(message.opsetImport[i], writer.uint32(66).fork(), _depth + 1).ldelim();
		if (message.metadataProps != null && message.metadataProps.length)
			for (let i = 0; i < message.metadataProps.length; ++i)
				$root.EntryProto.encode(message.metadataProps[i], writer.uint32(114).fork(), _depth + 1).ldelim();
		if (message.trainingInfo != null && message.trainingInfo.length)
			for (let i = 0; i < message.trainingInfo.length; ++i)
				writer.uint32(162).bytes(message.trainingInfo[i]);
		if (message.functions != null && message.functions.length)
			for (let i = 0; i < message.functions.length; ++i)
				$root.FunctionProto.encode(message.functions[i], writer.uint32(202).fork(), _depth + 1).ldelim();
		if (message.configuration != null && message.configuration.length)
			for (let i = 0; i < message.configuration.length; ++i)
				writer.uint32(210).bytes(message.configuration[i]);
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	ModelProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.ModelProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 0)
						break;
					message.irVersion = reader.int64();
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.producerName = reader.string();
					continue;
				}
			case 3: {
					if (wireType !== 2)
						break;
					message.producerVersion = reader.string();
					continue;
				}
			case 4: {
					if (wireType !== 2)
						break;
					message.domain = reader.string();
					continue;
				}
			case 5: {
					if (wireType !== 0)
						break;
					message.modelVersion = reader.int64();
					continue;
				}
			case 6: {
					if (wireType !== 2)
						break;
					message.docString = reader.string();
					continue;
				}
			case 7: {
					if (wireType !== 2)
						break;
					message.graph = $root.GraphProto.decode(reader, reader.size(), $undefined, _depth + 1, message.graph);
					continue;
				}
			case 8: {
					if (wireType !== 2)
						break;
					if (!(message.opsetImport && message.opsetImport.length))
						message.opsetImport = [];
					message.opsetImport.push($root.OpsetProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 14: {
					if (wireType !== 2)
						break;
					if (!(message.metadataProps && message.metadataProps.length))
						message.metadataProps = [];
					message.metadataProps.push($root.EntryProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 20: {
					if (wireType !== 2)
						break;
					if (!(message.trainingInfo && message.trainingInfo.length))
						message.trainingInfo = [];
					message.trainingInfo.push(reader.bytes());
					continue;
				}
			case 25: {
					if (wireType !== 2)
						break;
					if (!(message.functions && message.functions.length))
						message.functions = [];
					message.functions.push($root.FunctionProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 26: {
					if (wireType !== 2)
						break;
					if (!(message.configuration && message.configuration.length))
						message.configuration = [];
					message.configuration.push(reader.bytes());
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return ModelProto;
})();

const OpsetProto = $root.OpsetProto = (() => {

	const OpsetProto = function (properties) {
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	OpsetProto.prototype.domain = "";
	OpsetProto.prototype.version = $util.Long ? $util.Long.fromBits(0,0,false) : 0;

	OpsetProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.domain != null && $Object.hasOwnProperty.call(message, "domain"))
			writer.uint32(10).string(message.domain);
		if (message.version != null && $Object.hasOwnProperty.call(message, "version"))
			writer.uint32(16).int64(message.version);
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	OpsetProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.OpsetProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.domain = reader.string();
					continue;
				}
			case 2: {
					if (wireType !== 0)
						break;
					message.version = reader.int64();
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return OpsetProto;
})();

const EntryProto = $root.EntryProto = (() => {

	const EntryProto = function (properties) {
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	EntryProto.prototype.key = "";
	EntryProto.prototype.value = "";

	EntryProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.key != null && $Object.hasOwnProperty.call(message, "key"))
			writer.uint32(10).string(message.key);
		if (message.value != null && $Object.hasOwnProperty.call(message, "value"))
			writer.uint32(18).string(message.value);
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	EntryProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.EntryProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.key = reader.string();
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.value = reader.string();
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return EntryProto;
})();

const GraphProto = $root.GraphProto = (() => {

	const GraphProto = function (properties) {
		this.node = [];
		this.initializer = [];
		this.input = [];
		this.output = [];
		this.valueInfo = [];
		this.quantizationAnnotation = [];
		this.sparseInitializer = [];
		this.metadataProps = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	GraphProto.prototype.node = $util.emptyArray;
	GraphProto.prototype.name = "";
	GraphProto.prototype.initializer = $util.emptyArray;
	GraphProto.prototype.docString = "";
	GraphProto.prototype.input = $util.emptyArray;
	GraphProto.prototype.output = $util.emptyArray;
	GraphProto.prototype.valueInfo = $util.emptyArray;
	GraphProto.prototype.quantizationAnnotation = $util.emptyArray;
	GraphProto.prototype.sparseInitializer = $util.emptyArray;
	GraphProto.prototype.metadataProps = $util.emptyArray;

	GraphProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.node != null && message.node.length)
			for (let i = 0; i < message.node.length; ++i)
				$root.NodeProto.encode(message.node[i], writer.uint32(10).fork(), _depth + 1).ldelim();
		if (message.name != null && $Object.hasOwnProperty.call(message, "name"))
			writer.uint32(18).string(message.name);
		if (message.initializer != null && message.initializer.length)
			for (let i = 0; i < message.initializer.length; ++i)
				$root.TensorProto.encode(message.initializer[i], writer.uint32(42).fork(), _depth + 1).ldelim();
		if (message.docString != null && $Object.hasOwnProperty.call(message, "docString"))
			writer.uint32(82).string(message.docString);
		if (message.input != null && message.input.length)
			for (let i = 0; i < message.input.length; ++i)
				$root.ValueInfoProto.encode(message.input[i], writer.uint32(90).fork(), _depth + 1).ldelim();
		if (message.output != null && message.output.length)
			for (let i = 0; i < message.output.length; ++i)
				$root.ValueInfoProto.encode(message.output[i], writer.uint32(98).fork(), _depth + 1).ldelim();
		if (message.valueInfo != null && message.valueInfo.length)
			for (let i = 0; i < message.valueInfo.length; ++i)
				$root.ValueInfoProto.encode(message.valueInfo[i], writer.uint32(106).fork(), _depth + 1).ldelim();
		if (message.quantizationAnnotation != null && message.quantizationAnnotation.length)
			for (let i = 0; i < message.quantizationAnnotation.length; ++i)
				writer.uint32(114).bytes(message.quantizationAnnotation[i]);
		if (message.sparseInitializer != null && message.sparseInitializer.length)
			for (let i = 0; i < message.sparseInitializer.length; ++i)
				$root.SparseTensorProto.encode(message.sparseInitializer[i], writer.uint32(122).fork(), _depth + 1).ldelim();
		if (message.metadataProps != null && message.metadataProps.length)
			for (let i = 0; i < message.metadataProps.length; ++i)
				$root.EntryProto.encode(message.metadataProps[i], writer.uint32(130).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	GraphProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.GraphProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					if (!(message.node && message.node.length))
						message.node = [];
					message.node.push($root.NodeProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.name = reader.string();
					continue;
				}
			case 5: {
					if (wireType !== 2)
						break;
					if (!(message.initializer && message.initializer.length))
						message.initializer = [];
					message.initializer.push($root.TensorProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 10: {
					if (wireType !== 2)
						break;
					message.docString = reader.string();
					continue;
				}
			case 11: {
					if (wireType !== 2)
						break;
					if (!(message.input && message.input.length))
						message.input = [];
					message.input.push($root.ValueInfoProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 12: {
					if (wireType !== 2)
						break;
					if (!(message.output && message.output.length))
						message.output = [];
					message.output.push($root.ValueInfoProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 13: {
					if (wireType !== 2)
						break;
					if (!(message.valueInfo && message.valueInfo.length))
						message.valueInfo = [];
					message.valueInfo.push($root.ValueInfoProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 14: {
					if (wireType !== 2)
						break;
					if (!(message.quantizationAnnotation && message.quantizationAnnotation.length))
						message.quantizationAnnotation = [];
					message.quantizationAnnotation.push(reader.bytes());
					continue;
				}
			case 15: {
					if (wireType !== 2)
						break;
					if (!(message.sparseInitializer && message.sparseInitializer.length))
						message.sparseInitializer = [];
					message.sparseInitializer.push($root.SparseTensorProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 16: {
					if (wireType !== 2)
						break;
					if (!(message.metadataProps && message.metadataProps.length))
						message.metadataProps = [];
					message.metadataProps.push($root.EntryProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return GraphProto;
})();

const FunctionProto = $root.FunctionProto = (() => {

	const FunctionProto = function (properties) {
		this.input = [];
		this.output = [];
		this.attribute = [];
		this.node = [];
		this.opsetImport = [];
		this.attributeProto = [];
		this.valueInfo = [];
		this.metadataProps = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	FunctionProto.prototype.name = "";
	FunctionProto.prototype.input = $util.emptyArray;
	FunctionProto.prototype.output = $util.emptyArray;
	FunctionProto.prototype.attribute = $util.emptyArray;
	FunctionProto.prototype.node = $util.emptyArray;
	FunctionProto.prototype.docString = "";
	FunctionProto.prototype.opsetImport = $util.emptyArray;
	FunctionProto.prototype.domain = "";
	FunctionProto.prototype.attributeProto = $util.emptyArray;
	FunctionProto.prototype.valueInfo = $util.emptyArray;
	FunctionProto.prototype.overload = "";
	FunctionProto.prototype.metadataProps = $util.emptyArray;

	FunctionProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.name != null && $Object.hasOwnProperty.call(message, "name"))
			writer.uint32(10).string(message.name);
		if (message.input != null && message.input.length)
			for (let i = 0; i < message.input.length; ++i)
				writer.uint32(34).string(message.input[i]);
		if (message.output != null && message.output.length)
			for (let i = 0; i < message.output.length; ++i)
				writer.uint32(42).string(message.output[i]);
		if (message.attribute != null && message.attribute.length)
			for (let i = 0; i < message.attribute.length; ++i)
				writer.uint32(50).string(message.attribute[i]);
		if (message.node != null && message.node.length)
			for (let i = 0; i < message.node.length; ++i)
				$root.NodeProto.encode(message.node[i], writer.uint32(58).fork(), _depth + 1).ldelim();
		if (message.docString != null && $Object.hasOwnProperty.call(message, "docString"))
			writer.uint32(66).string(message.docString);
		if (message.opsetImport != null && message.opsetImport.length)
			for (let i = 0; i < message.opsetImport.length; ++i)
				$root.OpsetProto.encode(message.opsetImport[i], writer.uint32(74).fork(), _depth + 1).ldelim();
		if (message.domain != null && $Object.hasOwnProperty.call(message, "domain"))
			writer.uint32(82).string(message.domain);
		if (message.attributeProto != null && message.attributeProto.length)
			for (let i = 0; i < message.attributeProto.length; ++i)
				$root.AttributeProto.encode(message.attributeProto[i], writer.uint32(90).fork(), _depth + 1).ldelim();
		if (message.valueInfo != null && message.valueInfo.length)
			for (let i = 0; i < message.valueInfo.length; ++i)
				$root.ValueInfoProto.encode(message.valueInfo[i], writer.uint32(98).fork(), _depth + 1).ldelim();
		if (message.overload != null && $Object.hasOwnProperty.call(message, "overload"))
			writer.uint32(106).string(message.overload);
		if (message.metadataProps != null && message.metadataProps.length)
			for (let i = 0; i < message.metadataProps.length; ++i)
				$root.EntryProto.encode(message.metadataProps[i], writer.uint32(114).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	FunctionProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.FunctionProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.name = reader.string();
					continue;
				}
			case 4: {
					if (wireType !== 2)
						break;
					if (!(message.input && message.input.length))
						message.input = [];
					message.input.push(reader.string());
					continue;
				}
			case 5: {
					if (wireType !== 2)
						break;
					if (!(message.output && message.output.length))
						message.output = [];
					message.output.push(reader.string());
					continue;
				}
			case 6: {
					if (wireType !== 2)
						break;
					if (!(message.attribute && message.attribute.length))
						message.attribute = [];
					message.attribute.push(reader.string());
					continue;
				}
			case 7: {
					if (wireType !== 2)
						break;
					if (!(message.node && message.node.length))
						message.node = [];
					message.node.push($root.NodeProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 8: {
					if (wireType !== 2)
						break;
					message.docString = reader.string();
					continue;
				}
			case 9: {
					if (wireType !== 2)
						break;
					if (!(message.opsetImport && message.opsetImport.length))
						message.opsetImport = [];
					message.opsetImport.push($root.OpsetProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 10: {
					if (wireType !== 2)
						break;
					message.domain = reader.string();
					continue;
				}
			case 11: {
					if (wireType !== 2)
						break;
					if (!(message.attributeProto && message.attributeProto.length))
						message.attributeProto = [];
					message.attributeProto.push($root.AttributeProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 12: {
					if (wireType !== 2)
						break;
					if (!(message.valueInfo && message.valueInfo.length))
						message.valueInfo = [];
					message.valueInfo.push($root.ValueInfoProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 13: {
					if (wireType !== 2)
						break;
					message.overload = reader.string();
					continue;
				}
			case 14: {
					if (wireType !== 2)
						break;
					if (!(message.metadataProps && message.metadataProps.length))
						message.metadataProps = [];
					message.metadataProps.push($root.EntryProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return FunctionProto;
})();

const NodeProto = $root.NodeProto = (() => {

	const NodeProto = function (properties) {
		this.input = [];
		this.output = [];
		this.attribute = [];
		this.metadataProps = [];
		this.deviceConfigurations = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	NodeProto.prototype.input = $util.emptyArray;
	NodeProto.prototype.output = $util.emptyArray;
	NodeProto.prototype.name = "";
	NodeProto.prototype.opType = "";
	NodeProto.prototype.attribute = $util.emptyArray;
	NodeProto.prototype.docString = "";
	NodeProto.prototype.domain = "";
	NodeProto.prototype.overload = "";
	NodeProto.prototype.metadataProps = $util.emptyArray;
	NodeProto.prototype.deviceConfigurations = $util.emptyArray;

	NodeProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.input != null && message.input.length)
			for (let i = 0; i < message.input.length; ++i)
				writer.uint32(10).string(message.input[i]);
		if (message.output != null && message.output.length)
			for (let i = 0; i < message.output.length; ++i)
				writer.uint32(18).string(message.output[i]);
		if (message.name != null && $Object.hasOwnProperty.call(message, "name"))
			writer.uint32(26).string(message.name);
		if (message.opType != null && $Object.hasOwnProperty.call(message, "opType"))
			writer.uint32(34).string(message.opType);
		if (message.attribute != null && message.attribute.length)
			for (let i = 0; i < message.attribute.length; ++i)
				$root.AttributeProto.encode(message.attribute[i], writer.uint32(42).fork(), _depth + 1).ldelim();
		if (message.docString != null && $Object.hasOwnProperty.call(message, "docString"))
			writer.uint32(50).string(message.docString);
		if (message.domain != null && $Object.hasOwnProperty.call(message, "domain"))
			writer.uint32(58).string(message.domain);
		if (message.overload != null && $Object.hasOwnProperty.call(message, "overload"))
			writer.uint32(66).string(message.overload);
		if (message.metadataProps != null && message.metadataProps.length)
			for (let i = 0; i < message.metadataProps.length; ++i)
				$root.EntryProto.encode(message.metadataProps[i], writer.uint32(74).fork(), _depth + 1).ldelim();
		if (message.deviceConfigurations != null && message.deviceConfigurations.length)
			for (let i = 0; i < message.deviceConfigurations.length; ++i)
				writer.uint32(82).bytes(message.deviceConfigurations[i]);
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	NodeProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.NodeProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					if (!(message.input && message.input.length))
						message.input = [];
					message.input.push(reader.string());
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					if (!(message.output && message.output.length))
						message.output = [];
					message.output.push(reader.string());
					continue;
				}
			case 3: {
					if (wireType !== 2)
						break;
					message.name = reader.string();
					continue;
				}
			case 4: {
					if (wireType !== 2)
						break;
					message.opType = reader.string();
					continue;
				}
			case 5: {
					if (wireType !== 2)
						break;
					if (!(message.attribute && message.attribute.length))
						message.attribute = [];
					message.attribute.push($root.AttributeProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 6: {
					if (wireType !== 2)
						break;
					message.docString = reader.string();
					continue;
				}
			case 7: {
					if (wireType !== 2)
						break;
					message.domain = reader.string();
					continue;
				}
			case 8: {
					if (wireType !== 2)
						break;
					message.overload = reader.string();
					continue;
				}
			case 9: {
					if (wireType !== 2)
						break;
					if (!(message.metadataProps && message.metadataProps.length))
						message.metadataProps = [];
					message.metadataProps.push($root.EntryProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 10: {
					if (wireType !== 2)
						break;
					if (!(message.deviceConfigurations && message.deviceConfigurations.length))
						message.deviceConfigurations = [];
					message.deviceConfigurations.push(reader.bytes());
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return NodeProto;
})();

const AttributeProto = $root.AttributeProto = (() => {

	const AttributeProto = function (properties) {
		this.floats = [];
		this.ints = [];
		this.strings = [];
		this.tensors = [];
		this.graphs = [];
		this.typeProtos = [];
		this.sparseTensors = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	AttributeProto.prototype.name = "";
	AttributeProto.prototype.f = 0;
	AttributeProto.prototype.i = $util.Long ? $util.Long.fromBits(0,0,false) : 0;
	AttributeProto.prototype.s = $util.newBuffer([]);
	AttributeProto.prototype.t = null;
	AttributeProto.prototype.g = null;
	AttributeProto.prototype.floats = $util.emptyArray;
	AttributeProto.prototype.ints = $util.emptyArray;
	AttributeProto.prototype.strings = $util.emptyArray;
	AttributeProto.prototype.tensors = $util.emptyArray;
	AttributeProto.prototype.graphs = $util.emptyArray;
	AttributeProto.prototype.docString = "";
	AttributeProto.prototype.tp = null;
	AttributeProto.prototype.typeProtos = $util.emptyArray;
	AttributeProto.prototype.type = 0;
	AttributeProto.prototype.refAttrName = "";
	AttributeProto.prototype.sparseTensor = null;
	AttributeProto.prototype.sparseTensors = $util.emptyArray;

	AttributeProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.name != null && $Object.hasOwnProperty.call(message, "name"))
			writer.uint32(10).string(message.name);
		if (message.f != null && $Object.hasOwnProperty.call(message, "f"))
			writer.uint32(21).float(message.f);
		if (message.i != null && $Object.hasOwnProperty.call(message, "i"))
			writer.uint32(24).int64(message.i);
		if (message.s != null && $Object.hasOwnProperty.call(message, "s"))
			writer.uint32(34).bytes(message.s);
		if (message.t != null && $Object.hasOwnProperty.call(message, "t"))
			$root.TensorProto.encode(message.t, writer.uint32(42).fork(), _depth + 1).ldelim();
		if (message.g != null && $Object.hasOwnProperty.call(message, "g"))
			$root.GraphProto.encode(message.g, writer.uint32(50).fork(), _depth + 1).ldelim();
		if (message.floats != null && message.floats.length)
			for (let i = 0; i < message.floats.length; ++i)
				writer.uint32(61).float(message.floats[i]);
		if (message.ints != null && message.ints.length)
			for (let i = 0; i < message.ints.length; ++i)
				writer.uint32(64).int64(message.ints[i]);
		if (message.strings != null && message.strings.length)
			for (let i = 0; i < message.strings.length; ++i)
				writer.uint32(74).bytes(message.strings[i]);
		if (message.tensors != null && message.tensors.length)
			for (let i = 0; i < message.tensors.length; ++i)
				$root.TensorProto.encode(message.tensors[i], writer.uint32(82).fork(), _depth + 1).ldelim();
		if (message.graphs != null && message.graphs.length)
			for (let i = 0; i < message.graphs.length; ++i)
				$root.GraphProto.encode(message.graphs[i], writer.uint32(90).fork(), _depth + 1).ldelim();
		if (message.docString != null && $Object.hasOwnProperty.call(message, "docString"))
			writer.uint32(106).string(message.docString);
		if (message.tp != null && $Object.hasOwnProperty.call(message, "tp"))
			$root.TypeProto.encode(message.tp, writer.uint32(114).fork(), _depth + 1).ldelim();
		if (message.typeProtos != null && message.typeProtos.length)
			for (let i = 0; i < message.typeProtos.length; ++i)
				$root.TypeProto.encode(message.typeProtos[i], writer.uint32(122).fork(), _depth + 1).ldelim();
		if (message.type != null && $Object.hasOwnProperty.call(message, "type"))
			writer.uint32(160).int32(message.type);
		if (message.refAttrName != null && $Object.hasOwnProperty.call(message, "refAttrName"))
			writer.uint32(170).string(message.refAttrName);
		if (message.sparseTensor != null && $Object.hasOwnProperty.call(message, "sparseTensor"))
			$root.SparseTensorProto.encode(message.sparseTensor, writer.uint32(178).fork(), _depth + 1).ldelim();
		if (message.sparseTensors != null && message.sparseTensors.length)
			for (let i = 0; i < message.sparseTensors.length; ++i)
				$root.SparseTensorProto.encode(message.sparseTensors[i], writer.uint32(186).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	AttributeProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.AttributeProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.name = reader.string();
					continue;
				}
			case 2: {
					if (wireType !== 5)
						break;
					message.f = reader.float();
					continue;
				}
			case 3: {
					if (wireType !== 0)
						break;
					message.i = reader.int64();
					continue;
				}
			case 4: {
					if (wireType !== 2)
						break;
					message.s = reader.bytes();
					continue;
				}
			case 5: {
					if (wireType !== 2)
						break;
					message.t = $root.TensorProto.decode(reader, reader.size(), $undefined, _depth + 1, message.t);
					continue;
				}
			case 6: {
					if (wireType !== 2)
						break;
					message.g = $root.GraphProto.decode(reader, reader.size(), $undefined, _depth + 1, message.g);
					continue;
				}
			case 7: {
					if (wireType === 2) {
						if (!(message.floats && message.floats.length))
							message.floats = [];
						reader.floats(message.floats);
						continue;
					}
					if (wireType !== 5)
						break;
					if (!(message.floats && message.floats.length))
						message.floats = [];
					message.floats.push(reader.float());
					continue;
				}
			case 8: {
					if (wireType === 2) {
						if (!(message.ints && message.ints.length))
							message.ints = [];
						reader.int64s(message.ints);
						continue;
					}
					if (wireType !== 0)
						break;
					if (!(message.ints && message.ints.length))
						message.ints = [];
					message.ints.push(reader.int64());
					continue;
				}
			case 9: {
					if (wireType !== 2)
						break;
					if (!(message.strings && message.strings.length))
						message.strings = [];
					message.strings.push(reader.bytes());
					continue;
				}
			case 10: {
					if (wireType !== 2)
						break;
					if (!(message.tensors && message.tensors.length))
						message.tensors = [];
					message.tensors.push($root.TensorProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 11: {
					if (wireType !== 2)
						break;
					if (!(message.graphs && message.graphs.length))
						message.graphs = [];
					message.graphs.push($root.GraphProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 13: {
					if (wireType !== 2)
						break;
					message.docString = reader.string();
					continue;
				}
			case 14: {
					if (wireType !== 2)
						break;
					message.tp = $root.TypeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.tp);
					continue;
				}
			case 15: {
					if (wireType !== 2)
						break;
					if (!(message.typeProtos && message.typeProtos.length))
						message.typeProtos = [];
					message.typeProtos.push($root.TypeProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 20: {
					if (wireType !== 0)
						break;
					message.type = reader.int32();
					continue;
				}
			case 21: {
					if (wireType !== 2)
						break;
					message.refAttrName = reader.string();
					continue;
				}
			case 22: {
					if (wireType !== 2)
						break;
					message.sparseTensor = $root.SparseTensorProto.decode(reader, reader.size(), $undefined, _depth + 1, message.sparseTensor);
					continue;
				}
			case 23: {
					if (wireType !== 2)
						break;
					if (!(message.sparseTensors && message.sparseTensors.length))
						message.sparseTensors = [];
					message.sparseTensors.push($root.SparseTensorProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return AttributeProto;
})();

const TensorProto = $root.TensorProto = (() => {

	const TensorProto = function (properties) {
		this.dims = [];
		this.floatData = [];
		this.int32Data = [];
		this.stringData = [];
		this.int64Data = [];
		this.doubleData = [];
		this.uint64Data = [];
		this.externalData = [];
		this.metadataProps = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	TensorProto.prototype.dims = $util.emptyArray;
	TensorProto.prototype.dataType = 0;
	TensorProto.prototype.segment = $util.newBuffer([]);
	TensorProto.prototype.floatData = $util.emptyArray;
	TensorProto.prototype.int32Data = $util.emptyArray;
	TensorProto.prototype.stringData = $util.emptyArray;
	TensorProto.prototype.int64Data = $util.emptyArray;
	TensorProto.prototype.name = "";
	TensorProto.prototype.rawData = $util.newBuffer([]);
	TensorProto.prototype.doubleData = $util.emptyArray;
	TensorProto.prototype.uint64Data = $util.emptyArray;
	TensorProto.prototype.docString = "";
	TensorProto.prototype.externalData = $util.emptyArray;
	TensorProto.prototype.dataLocation = 0;
	TensorProto.prototype.metadataProps = $util.emptyArray;

	TensorProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.dims != null && message.dims.length)
			for (let i = 0; i < message.dims.length; ++i)
				writer.uint32(8).int64(message.dims[i]);
		if (message.dataType != null && $Object.hasOwnProperty.call(message, "dataType"))
			writer.uint32(16).int32(message.dataType);
		if (message.segment != null && $Object.hasOwnProperty.call(message, "segment"))
			writer.uint32(26).bytes(message.segment);
		if (message.floatData != null && message.floatData.length)
			writer.uint32(34).floats(message.floatData);
		if (message.int32Data != null && message.int32Data.length)
			writer.uint32(42).int32s(message.int32Data);
		if (message.stringData != null && message.stringData.length)
			for (let i = 0; i < message.stringData.length; ++i)
				writer.uint32(50).bytes(message.stringData[i]);
		if (message.int64Data != null && message.int64Data.length)
			writer.uint32(58).int64s(message.int64Data);
		if (message.name != null && $Object.hasOwnProperty.call(message, "name"))
			writer.uint32(66).string(message.name);
		if (message.rawData != null && $Object.hasOwnProperty.call(message, "rawData"))
			writer.uint32(74).bytes(message.rawData);
		if (message.doubleData != null && message.doubleData.length)
			writer.uint32(82).doubles(message.doubleData);
		if (message.uint64Data != null && message.uint64Data.length)
			writer.uint32(90).uint64s(message.uint64Data);
		if (message.docString != null && $Object.hasOwnProperty.call(message, "docString"))
			writer.uint32(98).string(message.docString);
		if (message.externalData != null && message.externalData.length)
			for (let i = 0; i < message.externalData.length; ++i)
				$root.EntryProto.encode(message.externalData[i], writer.uint32(106).fork(), _depth + 1).ldelim();
		if (message.dataLocation != null && $Object.hasOwnProperty.call(message, "dataLocation"))
			writer.uint32(112).int32(message.dataLocation);
		if (message.metadataProps != null && message.metadataProps.length)
			for (let i = 0; i < message.metadataProps.length; ++i)
				$root.EntryProto.encode(message.metadataProps[i], writer.uint32(130).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	TensorProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.TensorProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType === 2) {
						if (!(message.dims && message.dims.length))
							message.dims = [];
						reader.int64s(message.dims);
						continue;
					}
					if (wireType !== 0)
						break;
					if (!(message.dims && message.dims.length))
						message.dims = [];
					message.dims.push(reader.int64());
					continue;
				}
			case 2: {
					if (wireType !== 0)
						break;
					message.dataType = reader.int32();
					continue;
				}
			case 3: {
					if (wireType !== 2)
						break;
					message.segment = reader.bytes();
					continue;
				}
			case 4: {
					if (wireType === 2) {
						if (!(message.floatData && message.floatData.length))
							message.floatData = [];
						reader.floats(message.floatData);
						continue;
					}
					if (wireType !== 5)
						break;
					if (!(message.floatData && message.floatData.length))
						message.floatData = [];
					message.floatData.push(reader.float());
					continue;
				}
			case 5: {
					if (wireType === 2) {
						if (!(message.int32Data && message.int32Data.length))
							message.int32Data = [];
						reader.int32s(message.int32Data);
						continue;
					}
					if (wireType !== 0)
						break;
					if (!(message.int32Data && message.int32Data.length))
						message.int32Data = [];
					message.int32Data.push(reader.int32());
					continue;
				}
			case 6: {
					if (wireType !== 2)
						break;
					if (!(message.stringData && message.stringData.length))
						message.stringData = [];
					message.stringData.push(reader.bytes());
					continue;
				}
			case 7: {
					if (wireType === 2) {
						if (!(message.int64Data && message.int64Data.length))
							message.int64Data = [];
						reader.int64s(message.int64Data);
						continue;
					}
					if (wireType !== 0)
						break;
					if (!(message.int64Data && message.int64Data.length))
						message.int64Data = [];
					message.int64Data.push(reader.int64());
					continue;
				}
			case 8: {
					if (wireType !== 2)
						break;
					message.name = reader.string();
					continue;
				}
			case 9: {
					if (wireType !== 2)
						break;
					message.rawData = reader.bytes();
					continue;
				}
			case 10: {
					if (wireType === 2) {
						if (!(message.doubleData && message.doubleData.length))
							message.doubleData = [];
						reader.doubles(message.doubleData);
						continue;
					}
					if (wireType !== 1)
						break;
					if (!(message.doubleData && message.doubleData.length))
						message.doubleData = [];
					message.doubleData.push(reader.double());
					continue;
				}
			case 11: {
					if (wireType === 2) {
						if (!(message.uint64Data && message.uint64Data.length))
							message.uint64Data = [];
						reader.uint64s(message.uint64Data);
						continue;
					}
					if (wireType !== 0)
						break;
					if (!(message.uint64Data && message.uint64Data.length))
						message.uint64Data = [];
					message.uint64Data.push(reader.uint64());
					continue;
				}
			case 12: {
					if (wireType !== 2)
						break;
					message.docString = reader.string();
					continue;
				}
			case 13: {
					if (wireType !== 2)
						break;
					if (!(message.externalData && message.externalData.length))
						message.externalData = [];
					message.externalData.push($root.EntryProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			case 14: {
					if (wireType !== 0)
						break;
					message.dataLocation = reader.int32();
					continue;
				}
			case 16: {
					if (wireType !== 2)
						break;
					if (!(message.metadataProps && message.metadataProps.length))
						message.metadataProps = [];
					message.metadataProps.push($root.EntryProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return TensorProto;
})();

const SparseTensorProto = $root.SparseTensorProto = (() => {

	const SparseTensorProto = function (properties) {
		this.dims = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	SparseTensorProto.prototype.values = null;
	SparseTensorProto.prototype.indices = null;
	SparseTensorProto.prototype.dims = $util.emptyArray;

	SparseTensorProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.values != null && $Object.hasOwnProperty.call(message, "values"))
			$root.TensorProto.encode(message.values, writer.uint32(10).fork(), _depth + 1).ldelim();
		if (message.indices != null && $Object.hasOwnProperty.call(message, "indices"))
			$root.TensorProto.encode(message.indices, writer.uint32(18).fork(), _depth + 1).ldelim();
		if (message.dims != null && message.dims.length)
			for (let i = 0; i < message.dims.length; ++i)
				writer.uint32(24).int64(message.dims[i]);
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	SparseTensorProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.SparseTensorProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.values = $root.TensorProto.decode(reader, reader.size(), $undefined, _depth + 1, message.values);
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.indices = $root.TensorProto.decode(reader, reader.size(), $undefined, _depth + 1, message.indices);
					continue;
				}
			case 3: {
					if (wireType === 2) {
						if (!(message.dims && message.dims.length))
							message.dims = [];
						reader.int64s(message.dims);
						continue;
					}
					if (wireType !== 0)
						break;
					if (!(message.dims && message.dims.length))
						message.dims = [];
					message.dims.push(reader.int64());
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return SparseTensorProto;
})();

const ValueInfoProto = $root.ValueInfoProto = (() => {

	const ValueInfoProto = function (properties) {
		this.metadataProps = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	ValueInfoProto.prototype.name = "";
	ValueInfoProto.prototype.type = null;
	ValueInfoProto.prototype.docString = "";
	ValueInfoProto.prototype.metadataProps = $util.emptyArray;

	ValueInfoProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.name != null && $Object.hasOwnProperty.call(message, "name"))
			writer.uint32(10).string(message.name);
		if (message.type != null && $Object.hasOwnProperty.call(message, "type"))
			$root.TypeProto.encode(message.type, writer.uint32(18).fork(), _depth + 1).ldelim();
		if (message.docString != null && $Object.hasOwnProperty.call(message, "docString"))
			writer.uint32(26).string(message.docString);
		if (message.metadataProps != null && message.metadataProps.length)
			for (let i = 0; i < message.metadataProps.length; ++i)
				$root.EntryProto.encode(message.metadataProps[i], writer.uint32(34).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	ValueInfoProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.ValueInfoProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.name = reader.string();
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.type = $root.TypeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.type);
					continue;
				}
			case 3: {
					if (wireType !== 2)
						break;
					message.docString = reader.string();
					continue;
				}
			case 4: {
					if (wireType !== 2)
						break;
					if (!(message.metadataProps && message.metadataProps.length))
						message.metadataProps = [];
					message.metadataProps.push($root.EntryProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return ValueInfoProto;
})();

const TypeProto = $root.TypeProto = (() => {

	const TypeProto = function (properties) {
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	TypeProto.prototype.tensorType = null;
	TypeProto.prototype.sequenceType = null;
	TypeProto.prototype.mapType = null;
	TypeProto.prototype.denotation = "";
	TypeProto.prototype.opaqueType = $util.newBuffer([]);
	TypeProto.prototype.sparseTensorType = null;
	TypeProto.prototype.optionalType = null;

	TypeProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.tensorType != null && $Object.hasOwnProperty.call(message, "tensorType"))
			$root.TensorTypeProto.encode(message.tensorType, writer.uint32(10).fork(), _depth + 1).ldelim();
		if (message.sequenceType != null && $Object.hasOwnProperty.call(message, "sequenceType"))
			$root.ContainerProto.encode(message.sequenceType, writer.uint32(34).fork(), _depth + 1).ldelim();
		if (message.mapType != null && $Object.hasOwnProperty.call(message, "mapType"))
			$root.MapTypeProto.encode(message.mapType, writer.uint32(42).fork(), _depth + 1).ldelim();
		if (message.denotation != null && $Object.hasOwnProperty.call(message, "denotation"))
			writer.uint32(50).string(message.denotation);
		if (message.opaqueType != null && $Object.hasOwnProperty.call(message, "opaqueType"))
			writer.uint32(58).bytes(message.opaqueType);
		if (message.sparseTensorType != null && $Object.hasOwnProperty.call(message, "sparseTensorType"))
			$root.TensorTypeProto.encode(message.sparseTensorType, writer.uint32(66).fork(), _depth + 1).ldelim();
		if (message.optionalType != null && $Object.hasOwnProperty.call(message, "optionalType"))
			$root.ContainerProto.encode(message.optionalType, writer.uint32(74).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	TypeProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.TypeProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.tensorType = $root.TensorTypeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.tensorType);
					continue;
				}
			case 4: {
					if (wireType !== 2)
						break;
					message.sequenceType = $root.ContainerProto.decode(reader, reader.size(), $undefined, _depth + 1, message.sequenceType);
					continue;
				}
			case 5: {
					if (wireType !== 2)
						break;
					message.mapType = $root.MapTypeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.mapType);
					continue;
				}
			case 6: {
					if (wireType !== 2)
						break;
					message.denotation = reader.string();
					continue;
				}
			case 7: {
					if (wireType !== 2)
						break;
					message.opaqueType = reader.bytes();
					continue;
				}
			case 8: {
					if (wireType !== 2)
						break;
					message.sparseTensorType = $root.TensorTypeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.sparseTensorType);
					continue;
				}
			case 9: {
					if (wireType !== 2)
						break;
					message.optionalType = $root.ContainerProto.decode(reader, reader.size(), $undefined, _depth + 1, message.optionalType);
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return TypeProto;
})();

const TensorTypeProto = $root.TensorTypeProto = (() => {

	const TensorTypeProto = function (properties) {
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	TensorTypeProto.prototype.elemType = 0;
	TensorTypeProto.prototype.shape = null;

	TensorTypeProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.elemType != null && $Object.hasOwnProperty.call(message, "elemType"))
			writer.uint32(8).int32(message.elemType);
		if (message.shape != null && $Object.hasOwnProperty.call(message, "shape"))
			$root.ShapeProto.encode(message.shape, writer.uint32(18).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	TensorTypeProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.TensorTypeProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 0)
						break;
					message.elemType = reader.int32();
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.shape = $root.ShapeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.shape);
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return TensorTypeProto;
})();

const ContainerProto = $root.ContainerProto = (() => {

	const ContainerProto = function (properties) {
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	ContainerProto.prototype.elemType = null;

	ContainerProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.elemType != null && $Object.hasOwnProperty.call(message, "elemType"))
			$root.TypeProto.encode(message.elemType, writer.uint32(10).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	ContainerProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.ContainerProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					message.elemType = $root.TypeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.elemType);
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return ContainerProto;
})();

const MapTypeProto = $root.MapTypeProto = (() => {

	const MapTypeProto = function (properties) {
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	MapTypeProto.prototype.keyType = 0;
	MapTypeProto.prototype.valueType = null;

	MapTypeProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.keyType != null && $Object.hasOwnProperty.call(message, "keyType"))
			writer.uint32(8).int32(message.keyType);
		if (message.valueType != null && $Object.hasOwnProperty.call(message, "valueType"))
			$root.TypeProto.encode(message.valueType, writer.uint32(18).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	MapTypeProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.MapTypeProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 0)
						break;
					message.keyType = reader.int32();
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.valueType = $root.TypeProto.decode(reader, reader.size(), $undefined, _depth + 1, message.valueType);
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return MapTypeProto;
})();

const ShapeProto = $root.ShapeProto = (() => {

	const ShapeProto = function (properties) {
		this.dim = [];
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	ShapeProto.prototype.dim = $util.emptyArray;

	ShapeProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.dim != null && message.dim.length)
			for (let i = 0; i < message.dim.length; ++i)
				$root.DimensionProto.encode(message.dim[i], writer.uint32(10).fork(), _depth + 1).ldelim();
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	ShapeProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.ShapeProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 2)
						break;
					if (!(message.dim && message.dim.length))
						message.dim = [];
					message.dim.push($root.DimensionProto.decode(reader, reader.size(), $undefined, _depth + 1));
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return ShapeProto;
})();

const DimensionProto = $root.DimensionProto = (() => {

	const DimensionProto = function (properties) {
		if (properties)
			for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
				if (properties[keys[i]] != null && keys[i] !== "__proto__")
					this[keys[i]] = properties[keys[i]];
	};

	DimensionProto.prototype.dimValue = $util.Long ? $util.Long.fromBits(0,0,false) : 0;
	DimensionProto.prototype.dimParam = "";
	DimensionProto.prototype.denotation = "";

	DimensionProto.encode = function (message, writer, _depth) {
		if (!writer)
			writer = $Writer.create();
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $util.recursionLimit)
			throw $Error("max depth exceeded");
		if (message.dimValue != null && $Object.hasOwnProperty.call(message, "dimValue"))
			writer.uint32(8).int64(message.dimValue);
		if (message.dimParam != null && $Object.hasOwnProperty.call(message, "dimParam"))
			writer.uint32(18).string(message.dimParam);
		if (message.denotation != null && $Object.hasOwnProperty.call(message, "denotation"))
			writer.uint32(26).string(message.denotation);
		if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
			for (let i = 0; i < message.$unknowns.length; ++i)
				writer.raw(message.$unknowns[i]);
		return writer;
	};

	DimensionProto.decode = function (reader, length, _end, _depth, _target) {
		if (!(reader instanceof $Reader))
			reader = $Reader.create(reader);
		if (_depth === $undefined)
			_depth = 0;
		if (_depth > $Reader.recursionLimit)
			throw $Error("max depth exceeded");
		let end, message;
		if (length === $undefined)
			end = reader.len;
		else {
			end = reader.pos + length;
			if (end > reader.len)
				throw $RangeError("index out of range");
			length = reader.len;
			reader.len = end;
		}
		message = _target || new $root.DimensionProto();
		while (reader.pos < end) {
			let start = reader.pos;
			let tag = reader.tag();
			if (tag === _end) {
				_end = $undefined;
				break;
			}
			let wireType = tag & 7;
			switch (tag >>>= 3) {
			case 1: {
					if (wireType !== 0)
						break;
					message.dimValue = reader.int64();
					continue;
				}
			case 2: {
					if (wireType !== 2)
						break;
					message.dimParam = reader.string();
					continue;
				}
			case 3: {
					if (wireType !== 2)
						break;
					message.denotation = reader.string();
					continue;
				}
			}
			reader.skipType(wireType, _depth, tag);
			if (!reader.discardUnknown) {
				$util.makeProp(message, "$unknowns", false);
				(message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
			}
		}
		if (length !== $undefined) {
			if (reader.pos !== end)
				throw $RangeError("index out of range");
			reader.len = length;
		}
		if (_end !== $undefined)
			throw $Error("missing end group");
		return message;
	};

	return DimensionProto;
})();

export const messages: Record<string, unknown> = $root;

