/** Names of columns and labels, as people vary them. */

/** A name without what people vary in it: letter case, spaces and punctuation. */
export const looseName = (name: string): string =>
  name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');

const TARGET_NAMES =
  /^(train|test|val|valid|validation)?(labels?|targets?|y|class|classes)(train|test|val|valid|validation)?$/;

export const soundsLikeTarget = (name: string): boolean => TARGET_NAMES.test(looseName(name));

/** A label without stray spaces. */
export const tidyLabel = (label: string): string => label.normalize('NFC').trim().replace(/\s+/g, ' ');

/** The same for all spellings of a label. Punctuation stays, as it may be all that tells "A+" from "A-". */
export const labelKey = (label: string): string => tidyLabel(label).toLowerCase();
