tiny_header = files('../include/inferd/tiny.h')
tiny_sources = files('execute.c', 'reader.c', 'reply.c', 'request.c')
install_headers(tiny_header, subdir: 'inferd')

libinferd_tiny = static_library(
  'inferd-tiny',
  tiny_sources,
  c_args: '-fno-lto',
  include_directories: client_public_includes,
  dependencies: nanopb_dep,
  install: true,
)
libinferd_tiny_dep = declare_dependency(
  link_with: libinferd_tiny,
  include_directories: client_public_includes,
  dependencies: nanopb_dep,
)
pkgconfig.generate(
  name: 'inferd-tiny',
  libraries: ['-L${libdir}', '-linferd-tiny', '-lprotobuf-nanopb'],
  description: 'Client for the inferd inference daemon that needs no heap',
)
