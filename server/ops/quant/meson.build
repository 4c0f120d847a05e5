ops_sources += files('convert.c', 'dynamic.c', 'integer.c', 'linear.c', 'quantize.c', 'rows.c')
