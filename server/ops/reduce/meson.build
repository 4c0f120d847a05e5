ops_sources += files('arg.c', 'cumulative.c', 'lanes.c', 'reduce.c', 'top_k.c', 'totals.c')
