ops_sources += files('elements.c', 'table.c')
