/** What the definitions of onnxruntime's own ops share. They are there to be loaded, so they get no builder method. */
export const MICROSOFT = { domain: 'com.microsoft', since: [1], method: false } as const;
