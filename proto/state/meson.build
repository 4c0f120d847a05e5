state_generated = custom_target(
  'state.pb-c',
  input: 'state.proto',
  output: ['state.pb-c.c', 'state.pb-c.h'],
  command: protobuf_c_command,
)
state_proto_dep = declare_dependency(
  link_with: static_library('state_proto', state_generated, dependencies: model_config_proto_dep),
  sources: state_generated[1],
  dependencies: model_config_proto_dep,
)
