ops_sources += files(
  'distances.c',
  'encoders.c',
  'forest.c',
  'forest_layout.c',
  'one_vs_one.c',
  'tree_ensemble.c',
  'zip_map.c',
)
