trial_dep = declare_dependency(
  link_with: static_library('trial', 'trial.c', dependencies: tuned_dep),
  dependencies: tuned_dep,
)

harness = executable(
  'test_kernels',
  'test_kernels.c',
  'bf16_cases.c',
  'cases.c',
  'chain_cases.c',
  'composite_cases.c',
  'harness.c',
  'integer_cases.c',
  'long_cases.c',
  'special_values.c',
  'bounds.c',
  dependencies: trial_dep,
)
test('kernels', harness, suite: 'threaded', timeout: 300)

executable('time_kernels', 'time_kernels.c', 'timed.c', dependencies: trial_dep)

# The same harness with SIMDe in place of AVX-512, which scripts/test-isa builds and runs. These
# objects come from a generator so that they stay out of the compile commands that linters read.
if host_machine.cpu_family() == 'x86_64'
  emulated_objects = []
  foreach flags : [[], ['-DISA_DOT'], ['-DISA_BF16']]
    suffix = flags == [] ? '' : flags[0].to_lower()
    emulate = generator(
      find_program(cc.cmd_array()[-1]),
      output: '@BASENAME@' + suffix + '.o',
      depfile: '@BASENAME@' + suffix + '.d',
      arguments: flags + [
        ['-std=c11', '-O1', '-ffp-contract=off', '-Wno-psabi'],
        ['-D_GNU_SOURCE', '-DISA_AVX512', '-DPLAIN_LOOPS'],
        ['-I' + meson.current_source_dir() / 'emulated', '-I@SOURCE_ROOT@/server'],
        ['-MD', '-MF', '@DEPFILE@', '-MT', '@OUTPUT@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
      ],
    )
    emulated_objects += emulate.process(
      flags == [] ? kernel_sources : [],
      flags == ['-DISA_BF16'] ? bf16_kernel_sources : dot_kernel_sources,
      preserve_path_from: meson.project_source_root(),
    )
  endforeach
  executable(
    'test_kernels_emulated',
    'emulated/isa.c',
    emulated_objects,
    objects: harness.extract_all_objects(recursive: false),
    dependencies: trial_dep,
    build_by_default: false,
  )
endif
