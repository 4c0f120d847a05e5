subdir('health/v1')
subdir('reflection/v1')

grpc_schemas = [health_schemas, reflection_schemas, files('reflection/v1alpha/reflection.proto')]
grpc_proto_dep = declare_dependency(
  link_with: static_library(
    'grpc_proto',
    health_generated,
    reflection_generated,
    include_directories: proto_includes,
    dependencies: protobuf_c_dep,
  ),
  sources: [health_generated[1], reflection_generated[1]],
  include_directories: proto_includes,
  dependencies: protobuf_c_dep,
)
