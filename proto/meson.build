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

subdir('inferd/v1')
subdir('inference')
subdir('onnx')
subdir('state')
