# Each C suite is a Check program, registered with test(). Those that start threads are also in
# the meson suite "threaded", which CI repeats under ThreadSanitizer.
suite_dep = declare_dependency(
  link_with: static_library('suite', 'support/main.c', dependencies: check_dep),
  include_directories: include_directories('.'),
  dependencies: check_dep,
)

allocations_dep = declare_dependency(
  link_whole: static_library('allocations', 'support/allocations.c'),
  link_args: [
    '-Wl,--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=aligned_alloc',
    '-Wl,--wrap=reallocarray,--wrap=strdup',
  ],
)

subdir('unit')
subdir('kernels')
subdir('import')
subdir('models')
subdir('api')
subdir('daemon')
subdir('client')
subdir('fuzz')
