kernel_sources = files(
  'kernels/binary.c',
  'kernels/convert.c',
  'kernels/depthwise.c',
  'kernels/gemm.c',
  'kernels/pool.c',
  'kernels/rows.c',
  'kernels/table.c',
  'kernels/transpose.c',
  'kernels/unary.c',
  'kernels/winograd.c',
)
subdir('integer')

# The kernels are compiled once for each instruction set; isa.c picks one at start-up.
isa_flags = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  isa_flags += {'avx2': ['-DISA_AVX2', '-mavx2', '-mfma', '-mf16c']}
endif

kernel_flags = ['-fno-math-errno']
if get_option('debug')
  kernel_flags += '-g1' # describing every inlined variable would double the time to compile
endif
if get_option('b_sanitize') != 'none'
  kernel_flags += ['-DPLAIN_LOOPS', '-O1']
endif

kernel_libraries = []
foreach isa, flags : isa_flags
  kernel_libraries += static_library(
    'kernels_' + isa,
    kernel_sources,
    c_args: flags + kernel_flags,
    include_directories: server_includes,
  )
endforeach

tuned_dep = declare_dependency(
  link_with: static_library(
    'tuned',
    'attention.c',
    'backend.c',
    'binary.c',
    'conv.c',
    'conv_transpose.c',
    'convert.c',
    'depthwise.c',
    'family.c',
    'image.c',
    'isa.c',
    'logic.c',
    'matmul.c',
    'pool.c',
    'product.c',
    'recurrent.c',
    'reduce.c',
    'rows.c',
    'tiling.c',
    'transpose.c',
    'unary.c',
    'weights.c',
    'winograd.c',
    integer_sources,
    link_with: kernel_libraries,
    dependencies: ops_dep,
  ),
  dependencies: ops_dep,
)
