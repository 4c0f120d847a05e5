# With -Dfuzz=true these are libFuzzer programs; scripts/fuzz builds and runs them. In any other
# build each runs the files that it is given, to show a finding in a debugger.
fuzz_main = declare_dependency(include_directories: include_directories('..'))
if get_option('fuzz')
  fuzz_main = declare_dependency(link_args: '-fsanitize=fuzzer', dependencies: fuzz_main)
else
  fuzz_main = declare_dependency(
    link_whole: static_library('replay', 'replay.c', dependencies: fuzz_main),
    dependencies: fuzz_main,
  )
endif

run_model_dep = declare_dependency(
  link_with: static_library(
    'run_model',
    'run_model.c',
    include_directories: '..',
    dependencies: import_dep,
  ),
  dependencies: import_dep,
)

mutator = static_library('mutate_model', 'mutate_model.c', include_directories: ['..', server_includes])
model_dep = declare_dependency(
  link_whole: get_option('fuzz') ? mutator : [],
  dependencies: run_model_dep,
)

foreach name, parts : {
  'onnx': [[], model_dep],
  'tflite': [[], model_dep],
  'native': [[], model_dep],
  'files': [[], [run_model_dep, daemon_dep]],
  'server': [['server_calls.c', 'server_json.c'], [run_model_dep, fake_server_dep, api_dep]],
  'client': [
    ['client_replies.c', 'client_tiny.c'],
    [inferctl_dep, client_core_dep, libinferd_tiny_dep],
  ],
}
  executable('fuzz_' + name, name + '.c', parts[0], dependencies: [parts[1], fuzz_main])
endforeach
