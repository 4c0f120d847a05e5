project(
  'inferd',
  'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DINFERD_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wvla',
    '-Wformat=2',
    '-Wundef',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wno-missing-field-initializers',
    # Results must not depend on whether the compiler chose to fuse a multiply and an add.
    '-ffp-contract=off',
  ),
  language: 'c',
)

math_dep = cc.find_library('m')
threads_dep = dependency('threads')

subdir('proto')
subdir('server')
subdir('client')
subdir('examples')
subdir('deploy')
subdir('bench')

check_dep = dependency('check', required: get_option('tests'))
if check_dep.found()
  subdir('tests')
endif
