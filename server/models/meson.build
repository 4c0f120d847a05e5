models_dep = declare_dependency(
  link_with: static_library(
    'models',
    'inference.c',
    'inputs.c',
    'model.c',
    'registry.c',
    'repository.c',
    'statistics.c',
    dependencies: [import_dep, model_config_proto_dep],
  ),
  dependencies: [import_dep, model_config_proto_dep],
)
