daemon_dependencies = [api_dep, dependency('inih')]
daemon_dep = declare_dependency(
  link_with: static_library(
    'daemon',
    'config_file.c',
    'daemon.c',
    'help.c',
    'life_cycle.c',
    'machine.c',
    'setting_table.c',
    'settings.c',
    'systemd.c',
    'value.c',
    dependencies: daemon_dependencies,
  ),
  dependencies: daemon_dependencies,
)
