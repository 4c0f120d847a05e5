base_dep = declare_dependency(
  link_with: static_library(
    'base',
    'arena.c',
    'blob.c',
    'budget.c',
    'error.c',
    'limit.c',
    'log.c',
    'map.c',
    'pages.c',
    'path.c',
    'suggest.c',
    'text.c',
    include_directories: server_includes,
  ),
  include_directories: server_includes,
  dependencies: [math_dep, threads_dep],
)
