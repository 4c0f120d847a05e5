reflection_schemas = files('reflection.proto')
reflection_generated = custom_target(
  'reflection.pb-c',
  input: reflection_schemas,
  output: ['reflection.pb-c.c', 'reflection.pb-c.h'],
  command: protobuf_c_command,
)
