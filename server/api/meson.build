api_dependencies = [models_dep, net_dep, runtime_proto_dep, inference_proto_dep]
api_dep = declare_dependency(
  link_with: static_library(
    'api',
    'compare.c',
    'exchange.c',
    'execute.c',
    'inference.c',
    'job.c',
    'layer_views.c',
    'model_infer.c',
    'optimize.c',
    'request.c',
    'response.c',
    'run.c',
    'runtime.c',
    'runtime_messages.c',
    'statistics.c',
    'typed_contents.c',
    'upload.c',
    dependencies: api_dependencies,
  ),
  dependencies: api_dependencies,
)
