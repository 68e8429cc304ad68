/** The entry point for pages and their workers. It hands the backends that a browser has to the rooms below. */
import { BROWSER_BACKENDS } from './browser/backends.js';
import { provideBackends } from './runtime/choose-backend.js';

export * from './api.js';

provideBackends(BROWSER_BACKENDS);
