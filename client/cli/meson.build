inferctl_deps = [
  dependency('json-c', include_type: 'system'),
  dependency('stb', include_type: 'system'),
  dependency('zlib'),
  math_dep,
  nanopb_dep,
]

inferctl_commands = [
  'bench',
  'describe',
  'diff',
  'graph',
  'list',
  'load',
  'optimize',
  'run',
  'unload',
]
command_sources = []
foreach name : inferctl_commands
  command_sources += 'commands' / name + '.c'
endforeach

# All of inferctl but main(), for its tests too. It sees only the library's public header.
inferctl_dep = declare_dependency(
  link_with: static_library(
    'inferctl_parts',
    'arguments.c',
    'bench/histogram.c',
    'bench/load.c',
    'convert.c',
    'diff/charts.c',
    'diff/findings.c',
    'diff/listing.c',
    'diff/page.c',
    'dot.c',
    'element.c',
    'external_data.c',
    'files.c',
    'help.c',
    'image.c',
    'image_input.c',
    'input_file.c',
    'inputs.c',
    'json_in.c',
    'json_out.c',
    'labels.c',
    'model.c',
    'npy.c',
    'npz.c',
    'outputs.c',
    'pool.c',
    'problem.c',
    'profile.c',
    'program.c',
    'random_input.c',
    'ranking.c',
    'report.c',
    'samples.c',
    'server.c',
    'suggest.c',
    'table.c',
    'taps.c',
    'text.c',
    'trace.c',
    command_sources,
    include_directories: [client_includes, client_public_includes],
    dependencies: inferctl_deps,
  ),
  include_directories: [client_includes, client_public_includes],
  dependencies: inferctl_deps,
)
