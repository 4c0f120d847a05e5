server_includes = include_directories('.')

subdir('base')
subdir('ops')
subdir('runtime')
subdir('import')
subdir('models')
subdir('net')
subdir('api')
subdir('daemon')

inferd = executable('inferd', 'main.c', dependencies: daemon_dep, install: true)
