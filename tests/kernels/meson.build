trial_dep = declare_dependency(
  link_with: static_library('trial', 'trial.c', dependencies: tuned_dep),
  dependencies: tuned_dep,
)

harness = executable(
  'test_kernels',
  'test_kernels.c',
  'cases.c',
  'chain_cases.c',
  'composite_cases.c',
  'integer_cases.c',
  dependencies: trial_dep,
)
test('kernels', harness, suite: 'threaded', timeout: 300)

executable('time_kernels', 'time_kernels.c', 'timed.c', dependencies: trial_dep)

# The same harness with SIMDe in place of AVX-512, which scripts/test-isa builds and runs.
if host_machine.cpu_family() == 'x86_64'
  emulated_kernels = []
  foreach isa, flags : {'avx512': [], 'avx512vnni': ['-DISA_DOT']}
    emulated_kernels += static_library(
      'emulated_' + isa,
      flags == [] ? kernel_sources : [],
      dot_kernel_sources,
      c_args: flags + ['-DISA_AVX512', '-DPLAIN_LOOPS', '-O1', '-g0', '-Wno-psabi'],
      include_directories: [server_includes, include_directories('emulated')],
      build_by_default: false,
    )
  endforeach
  executable(
    'test_kernels_emulated',
    'emulated/isa.c',
    objects: harness.extract_all_objects(recursive: false),
    link_with: emulated_kernels,
    dependencies: trial_dep,
    build_by_default: false,
  )
endif
