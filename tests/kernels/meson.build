trial_dep = declare_dependency(
  link_with: static_library('trial', 'trial.c', dependencies: tuned_dep),
  dependencies: tuned_dep,
)

harness = executable(
  'test_kernels',
  'test_kernels.c',
  'bf16_cases.c',
  'block_cases.c',
  'cases.c',
  'chain_cases.c',
  'composite_cases.c',
  'harness.c',
  'integer_cases.c',
  'long_cases.c',
  'special_values.c',
  'tree_cases.c',
  'typed_cases.c',
  'bounds.c',
  dependencies: trial_dep,
)
test('kernels', harness, suite: 'threaded', timeout: 300)

executable('time_kernels', 'time_kernels.c', 'timed.c', 'tree_cases.c', dependencies: trial_dep)

# The same harness with SIMDe in place of AVX-512, and plain C in place of AVX-VNNI, which
# scripts/test-isa builds and runs. These objects come from a generator so that they stay out of the
# compile commands that linters read.
if host_machine.cpu_family() == 'x86_64'
  emulated = meson.current_source_dir() / 'emulated'
  with_simde = ['-DISA_AVX512', '-I' + emulated]
  with_avx2 = avx2 + ['-DISA_AVX2', '-include', emulated / 'avx_vnni.h']
  emulated_objects = []
  foreach level : [
    ['avxvnni', with_avx2 + '-DISA_DOT', dot_kernel_sources],
    ['avx512', with_simde, kernel_sources + dot_kernel_sources],
    ['avx512vnni', with_simde + '-DISA_DOT', dot_kernel_sources],
    ['avx512bf16', with_simde + '-DISA_BF16', bf16_kernel_sources],
  ]
    emulate = generator(
      find_program(cc.cmd_array()[-1]),
      output: '@BASENAME@-' + level[0] + '.o',
      depfile: '@BASENAME@-' + level[0] + '.d',
      arguments: level[1] + [
        ['-std=c11', '-O1', '-ffp-contract=off', '-Wno-psabi'],
        ['-D_GNU_SOURCE', '-DPLAIN_LOOPS', '-I@SOURCE_ROOT@/server'],
        ['-MD', '-MF', '@DEPFILE@', '-MT', '@OUTPUT@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
      ],
    )
    emulated_objects += emulate.process(level[2], preserve_path_from: meson.project_source_root())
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
