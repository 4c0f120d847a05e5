/* The operators that only TFLite files need. */
OP(detection_post_process)
OP(list_write)
OP(strided_slice)
OP(strided_slice_by_data)
OP(tabulated_softmax)
