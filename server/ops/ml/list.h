/* The operators of this folder. */
OP(label_encoder)
OP(one_hot_encoder)
OP(one_vs_one)
OP(squared_distances)
OP(tree_ensemble)
OP(zip_map)
