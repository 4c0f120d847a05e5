# Every schema is here once. The server compiles them with protobuf-c, the client with nanopb.
protoc = find_program('protoc')
proto_source_root = meson.current_source_dir()
proto_includes = include_directories('.', is_system: true)
protobuf_c_dep = dependency('libprotobuf-c')
protobuf_c_command = [
  protoc,
  '--proto_path=@SOURCE_ROOT@/proto',
  '--c_out=' + meson.current_build_dir(),
  '@INPUT@',
]

subdir('grpc')
subdir('inferd/v1')
subdir('inference')
subdir('onnx')
subdir('state')

# What reflection hands out. It keeps the comments, for tools to show.
descriptor_set = custom_target(
  'descriptor_set',
  input: [grpc_schemas, inference_schemas, 'inference/model_config.proto', runtime_schemas],
  output: 'descriptor_set.bin',
  command: [
    protoc,
    '--proto_path=@SOURCE_ROOT@/proto',
    '--include_imports',
    '--include_source_info',
    '--descriptor_set_out=@OUTPUT@',
    '@INPUT@',
  ],
)
descriptor_set_dep = declare_dependency(
  sources: custom_target(
    'descriptor_set.h',
    input: ['embed.py', descriptor_set],
    output: 'descriptor_set.h',
    command: [find_program('python3'), '@INPUT0@', 'descriptor_set', '@INPUT1@', '@OUTPUT@'],
  ),
  include_directories: proto_includes,
)
