/* Operators that are not yet in their family's list. A change here recompiles few files. */

/* Sequences and optionals. */

/* Strings. */

/* Classical machine learning. */

/* Compact weights. */
OP(compact_cast)

/* Transformers. */

/* Others. */
