server_includes = include_directories('.')

subdir('base')
subdir('ops')
subdir('runtime')
subdir('formats')
subdir('import')
subdir('serving')
subdir('repository')
subdir('net')
subdir('api')
subdir('daemon')

inferd = executable('inferd', 'main.c', dependencies: daemon_dep, install: true)
