/** The entry point for Node. It alone hands file access and the backends that need Node to the rooms below. */
export * from './api.js';
