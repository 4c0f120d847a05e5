ops_sources += files('convert.c', 'dynamic.c', 'integer.c', 'linear.c', 'look_up.c', 'quantize.c', 'rows.c')
