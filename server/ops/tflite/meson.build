ops_sources += files('detection.c', 'list_write.c', 'softmax.c', 'strided_slice.c')
