/** The entry point for Node. It alone hands file access and the backends that need Node to the rooms below. */
import { NODE_BACKENDS } from './node/backends.js';
import { NODE_FILES } from './node/files.js';
import { provideFileAccess } from './onnx/file-access.js';
import { provideBackends } from './runtime/choose-backend.js';

export * from './api.js';

provideFileAccess(NODE_FILES);
provideBackends(NODE_BACKENDS);
