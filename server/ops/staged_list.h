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
OP(strided_slice_by_data)

/* Strings. */
OP(change_case)
OP(murmur_hash3)
OP(regex_full_match)
OP(string_concat)
OP(string_normalizer)
OP(string_split)
OP(text_vectorizer)
OP(tf_idf_vectorizer)
OP(tokenizer)

/* Classical machine learning. */
OP(label_encoder)
OP(one_hot_encoder)
OP(one_vs_one)
OP(squared_distances)
OP(tree_ensemble)
OP(zip_map)

/* Compact weights. */
OP(compact_cast)
OP(dequantize_gather)
OP(dequantize_matmul)
OP(gather_block_quantized)
OP(matmul_bnb4)
OP(matmul_nbits)

/* Transformers. */
OP(append_to_cache)
OP(padding_mask)

/* Others. */
OP(bernoulli)
OP(causal_conv_with_state)
OP(deform_conv_columns)
OP(linear_attention)
OP(mel_weight_matrix)
OP(multinomial)
OP(list_write)
