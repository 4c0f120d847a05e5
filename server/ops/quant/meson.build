ops_sources += files(
  'block_gather.c',
  'block_matmul.c',
  'block_weights.c',
  'convert.c',
  'dynamic.c',
  'integer.c',
  'linear.c',
  'look_up.c',
  'quantize.c',
  'rows.c',
)
