health_schemas = files('health.proto')
health_generated = custom_target(
  'health.pb-c',
  input: health_schemas,
  output: ['health.pb-c.c', 'health.pb-c.h'],
  command: protobuf_c_command,
)
