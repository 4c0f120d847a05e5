client_deps = [dependency('libnghttp2'), dependency('openssl', version: '>= 1.1.1')]

# The library with its inner symbols still visible, which its tests need.
client_core = static_library(
  'inferd_core',
  'call.c',
  'callbacks.c',
  'channel.c',
  'chunk_queue.c',
  'client.c',
  'connection.c',
  'decode.c',
  'decode_diagnosis.c',
  'decode_tensor.c',
  'dialer.c',
  'encode.c',
  'endpoint.c',
  'execute.c',
  'failure.c',
  'fields.c',
  'graph.c',
  'load.c',
  'message.c',
  'names.c',
  'poll_descriptor.c',
  'reply.c',
  'requests.c',
  'session.c',
  'strings.c',
  'tensor.c',
  'tls.c',
  nanopb_generated,
  c_args: '-fno-lto', # objcopy cannot hide the symbols of bytecode
  include_directories: [client_includes, client_public_includes, nanopb_generated_includes],
  dependencies: [client_deps, nanopb_dep],
  pic: true,
)
client_core_dep = declare_dependency(
  link_with: client_core,
  include_directories: [client_includes, client_public_includes],
  dependencies: [client_deps, nanopb_dep],
)

# Both libraries are made from one object that holds nanopb and shows only the public names. So
# even a program that links statically can have a nanopb of its own, built with other settings.
client_merged = custom_target(
  'inferd_merged.o',
  input: client_core,
  output: 'inferd_merged.o',
  command: [
    cc.cmd_array(),
    ['-r', '-nostdlib', '-o', '@OUTPUT@'],
    ['-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive', '-lprotobuf-nanopb'],
  ],
)
client_object = custom_target(
  'inferd.o',
  input: client_merged,
  output: 'inferd.o',
  command: [
    find_program('objcopy'),
    ['--wildcard', '--keep-global-symbol=inferd_[a-z][a-z]*'], # not the generated inferd_v1_*
    ['@INPUT@', '@OUTPUT@'],
  ],
)
