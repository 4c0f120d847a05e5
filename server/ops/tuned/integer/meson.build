kernel_sources += files(
  'kernels/ends.c',
  'kernels/float_operands.c',
  'kernels/look_up.c',
  'kernels/transpose.c',
  'kernels/windows.c',
)
dot_kernel_sources += files(
  'kernels/block_gemm.c',
  'kernels/panel.c',
  'kernels/quad_depthwise.c',
  'kernels/quad_operands.c',
  'kernels/quad_sliding.c',
  'kernels/quads.c',
  'kernels/sliding.c',
)

integer_sources = files(
  'arithmetic.c',
  'dynamic.c',
  'family.c',
  'fused_dequantize.c',
  'layer.c',
  'layer_run.c',
  'line_products.c',
  'linear.c',
  'pair_products.c',
  'panels.c',
  'patches.c',
  'phases.c',
  'pool.c',
  'product.c',
  'products.c',
  'quad_products.c',
  'resize.c',
  'softmax.c',
  'table.c',
  'windows.c',
)
