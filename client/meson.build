pkgconfig = import('pkgconfig')

client_public_includes = include_directories('include')
client_includes = include_directories('.')
client_headers = files(
  'include/inferd/client.h',
  'include/inferd/debug.h',
  'include/inferd/graph.h',
  'include/inferd/optimize.h',
  'include/inferd/types.h',
)
install_headers(client_headers, subdir: 'inferd')

subdir('nanopb')
subdir('lib')
subdir('tiny')
subdir('cli')

libinferd_shared = shared_library(
  'inferd',
  client_object,
  dependencies: client_deps,
  version: meson.project_version(),
  soversion: '0',
  install: true,
)
libinferd_static = static_library('inferd', client_object, install: true)
libinferd_dep = declare_dependency(
  link_with: libinferd_static,
  include_directories: client_public_includes,
  dependencies: client_deps,
)
pkgconfig.generate(
  libinferd_shared,
  name: 'inferd',
  requires_private: ['libnghttp2', 'openssl'],
  description: 'Client library for the inferd inference daemon',
)

# Linked statically, so that it runs from wherever it is copied or installed to.
executable('inferctl', 'cli/main.c', dependencies: [inferctl_dep, libinferd_dep], install: true)

# A cross build cannot run the generator, and goes without.
if meson.can_run_host_binaries()
  manual_generator = executable(
    'inferctl-manual',
    'cli/manual/completion.c',
    'cli/manual/main.c',
    'cli/manual/man_page.c',
    dependencies: [inferctl_dep, libinferd_dep],
  )
  man_pages = ['inferctl.1']
  foreach name : inferctl_commands
    man_pages += 'inferctl-' + name + '.1'
  endforeach
  custom_target(
    'man_pages',
    output: man_pages,
    command: [manual_generator, '@OUTPUT@'],
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
  subdir('completion')
endif
