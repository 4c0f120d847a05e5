ops_sources = files(
  'check.c',
  'heap.c',
  'ledger.c',
  'list.c',
  'node.c',
  'op.c',
  'polled.c',
  'require.c',
  'tensor/codec.c',
  'tensor/formats.c',
  'tensor/half.c',
  'tensor/strings.c',
  'tensor/tensor.c',
  'workload.c',
)

subdir('elementwise')
subdir('flow')
subdir('ml')
subdir('movement')
subdir('nn')
subdir('quant')
subdir('reduce')
subdir('strings')
subdir('tflite')

# These let GCC vectorise plain loops at -O2, and change no result.
loop_flags = cc.get_supported_arguments('-fno-math-errno', '-fno-trapping-math')
if get_option('b_sanitize') == 'none'
  loop_flags += cc.get_supported_arguments('-fvect-cost-model=dynamic', '-funswitch-loops')
endif

ops_dep = declare_dependency(
  link_with: static_library('ops', ops_sources, c_args: loop_flags, dependencies: [base_dep, text_deps]),
  dependencies: base_dep,
)

subdir('tuned')
