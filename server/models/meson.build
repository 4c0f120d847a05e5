models_dep = declare_dependency(
  link_with: static_library(
    'models',
    'batch.c',
    'inference.c',
    'inputs.c',
    'model.c',
    'queue.c',
    'registry.c',
    'repository.c',
    'scheduler.c',
    'statistics.c',
    dependencies: [import_dep, model_config_proto_dep],
  ),
  dependencies: [import_dep, model_config_proto_dep],
)
