# With -Dfuzz=true these are libFuzzer programs; scripts/fuzz builds and runs them. In any other
# build each runs the files that it is given, which is how past findings are tests.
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

fuzz_targets = []
foreach name, dependency : {
  'onnx': run_model_dep,
  'tflite': run_model_dep,
  'native': run_model_dep,
  'model_config': models_dep,
}
  fuzz_targets += executable('fuzz_' + name, name + '.c', dependencies: [dependency, fuzz_main])
endforeach
alias_target('fuzzers', fuzz_targets)
