/* Operators that are not yet in their family's list. A change here recompiles few files. */

/* Sequences and optionals. */
OP(common_length)
OP(concat_from_sequence)
OP(move_first_axis)
OP(optional)
OP(optional_get_element)
OP(optional_has_element)
OP(sequence_at)
OP(sequence_construct)
OP(sequence_empty)
OP(sequence_erase)
OP(sequence_insert)
OP(sequence_length)
OP(slice_by_data)
OP(split_to_sequence)

/* Strings. */

/* Classical machine learning. */

/* Compact weights. */
OP(compact_cast)

/* Transformers. */
OP(append_to_cache)
OP(padding_mask)

/* Others. */
