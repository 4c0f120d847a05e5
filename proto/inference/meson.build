model_config_generated = custom_target(
  'model_config.pb-c',
  input: 'model_config.proto',
  output: ['model_config.pb-c.c', 'model_config.pb-c.h'],
  command: protobuf_c_command,
)
model_config_proto_dep = declare_dependency(
  link_with: static_library(
    'model_config_proto',
    model_config_generated,
    include_directories: proto_includes,
    dependencies: protobuf_c_dep,
  ),
  sources: model_config_generated[1],
  include_directories: proto_includes,
  dependencies: protobuf_c_dep,
)

inference_schemas = files('inference.proto')
inference_generated = custom_target(
  'inference.pb-c',
  input: inference_schemas,
  output: ['inference.pb-c.c', 'inference.pb-c.h'],
  command: protobuf_c_command,
)
inference_proto_dep = declare_dependency(
  link_with: static_library(
    'inference_proto',
    inference_generated,
    include_directories: proto_includes,
    dependencies: model_config_proto_dep,
  ),
  sources: inference_generated[1],
  include_directories: proto_includes,
  dependencies: model_config_proto_dep,
)
