kernel_sources = files(
  'kernels/binary.c',
  'kernels/blocks.c',
  'kernels/channels.c',
  'kernels/convert.c',
  'kernels/depthwise.c',
  'kernels/dots.c',
  'kernels/gates.c',
  'kernels/extremes.c',
  'kernels/gemm.c',
  'kernels/grouped.c',
  'kernels/pixels.c',
  'kernels/pool.c',
  'kernels/quantize_rows.c',
  'kernels/rows.c',
  'kernels/scores.c',
  'kernels/slide.c',
  'kernels/strip.c',
  'kernels/transpose.c',
  'kernels/unary.c',
  'kernels/winograd.c',
)
# These differ between a level and the one that adds dot products to it.
dot_kernel_sources = files('kernels/table.c')
# Compiled with ISA_BF16, all but the first multiply or make pairs of bf16.
bf16_kernel_sources = files('kernels/bf16.c', 'kernels/gemm.c', 'kernels/grouped.c', 'kernels/scores.c', 'kernels/strip.c')
subdir('integer')

# The kernels are compiled once for each instruction set; isa.c picks among them at start-up.
isa_flags = {'portable': []}
tuned_flags = []
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  avx512 = avx2 + ['-DISA_AVX512', '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  isa_flags += {'avx2': avx2 + ['-DISA_AVX2']}
  isa_flags += {'avxvnni': avx2 + ['-DISA_AVX2', '-DISA_DOT', '-mavxvnni']}
  # A sanitizer build is only for this machine, so it leaves out what cannot run here.
  if get_option('b_sanitize') == 'none' or cc.get_define('__AVX512BW__', args: '-march=native') != ''
    isa_flags += {'avx512': avx512, 'avx512vnni': avx512 + ['-DISA_DOT', '-mavx512vnni']}
    isa_flags += {'avx512bf16': avx512 + ['-DISA_BF16', '-mavx512bf16']}
  else
    tuned_flags += '-DWITHOUT_AVX512'
  endif
elif host_machine.cpu_family() == 'aarch64'
  isa_flags += {'portable': ['-DPLAIN_LOOPS']} # only a cap chooses it here
  # GCC's early scheduling moves loads up until the sums no longer fit the registers.
  neon = ['-DISA_NEON'] + cc.get_supported_arguments('-fno-schedule-insns')
  isa_flags += {'neon': neon, 'neondot': neon + ['-DISA_DOT', '-march=armv8.2-a+dotprod']}
  isa_flags += {'neoni8mm': neon + ['-DISA_DOT', '-DISA_I8MM', '-march=armv8.2-a+dotprod+i8mm']}
  isa_flags += {'neonbf16': neon + ['-DISA_BF16', '-march=armv8.2-a+bf16']}
endif

kernel_flags = ['-fno-math-errno']
if get_option('debug')
  kernel_flags += '-g1' # describing every inlined variable would double the time to compile
endif
if get_option('b_sanitize') != 'none'
  kernel_flags += ['-DPLAIN_LOOPS', '-O1']
  # The frames that GCC makes to catch a use after return are not aligned for AVX-512.
  kernel_flags += cc.get_supported_arguments('--param=asan-use-after-return=0')
endif

kernel_libraries = []
foreach isa, flags : isa_flags
  if '-DISA_BF16' in flags
    isa_sources = bf16_kernel_sources
  elif '-DISA_I8MM' in flags
    isa_sources = files('integer/kernels/quads.c')
  elif '-DISA_DOT' in flags
    isa_sources = dot_kernel_sources
  else
    isa_sources = kernel_sources + dot_kernel_sources
  endif
  kernel_libraries += static_library(
    'kernels_' + isa,
    isa_sources,
    c_args: flags + kernel_flags,
    include_directories: server_includes,
  )
endforeach

tuned_dep = declare_dependency(
  link_with: static_library(
    'tuned',
    'attention/attention.c',
    'attention/attention_run.c',
    'attention/cached.c',
    'backend.c',
    'conv/chain.c',
    'conv/chain_run.c',
    'conv/conv.c',
    'conv/conv_transpose.c',
    'conv/depthwise.c',
    'conv/depthwise_transpose.c',
    'conv/grouped.c',
    'conv/padding.c',
    'conv/stage.c',
    'conv/strips.c',
    'conv/summary.c',
    'conv/winograd.c',
    'elementwise/binary.c',
    'elementwise/convert.c',
    'elementwise/typed.c',
    'elementwise/typed_loops.c',
    'elementwise/unary.c',
    'family.c',
    'gemm/bf16.c',
    'gemm/block_matmul.c',
    'gemm/block_panels.c',
    'gemm/matmul.c',
    'gemm/packed_weights.c',
    'gemm/product.c',
    'gemm/recurrent.c',
    'image/image.c',
    'image/map_channels.c',
    'image/plane_pool.c',
    'image/pool.c',
    'image/resize.c',
    'isa/features.c',
    'isa/isa.c',
    'reduce/arg.c',
    'reduce/cumulative.c',
    'reduce/folds.c',
    'reduce/group_norm.c',
    'reduce/planes.c',
    'reduce/quantize_rows.c',
    'reduce/reduce.c',
    'reduce/rows.c',
    'reduce/squares.c',
    'tiling.c',
    'transpose.c',
    'trees/bins.c',
    'trees/trees.c',
    integer_sources,
    c_args: tuned_flags + loop_flags,
    link_with: kernel_libraries,
    dependencies: ops_dep,
  ),
  dependencies: ops_dep,
)
