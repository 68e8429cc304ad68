/** The entry point for Node. It alone hands file access and the backends that need Node to the rooms below. */
import { createReferenceBackend } from './backends/reference/backend.js';
import { provideBackends } from './runtime/choose-backend.js';

export * from './api.js';

provideBackends({ reference: createReferenceBackend });
