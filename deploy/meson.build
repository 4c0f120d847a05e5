config_path = get_option('prefix') / get_option('sysconfdir') / 'inferd' / 'inferd.conf'
substitutions = {
  'BINDIR': get_option('prefix') / get_option('bindir'),
  'CONFIG': config_path,
  'VERSION': meson.project_version(),
  'OPTIONS': import('fs').read('man/options.roff').strip(),
}

install_man(configure_file(input: 'man/inferd.8.in', output: 'inferd.8', configuration: substitutions))

install_data(
  configure_file(
    input: 'systemd/inferd.service.in',
    output: 'inferd.service',
    configuration: substitutions,
  ),
  'systemd/inferd.socket',
  install_dir: 'lib/systemd/system',
)

# Unlike install_data, this leaves alone a file that the operator may have edited.
meson.add_install_script(
  'sh',
  '-c',
  'test -e "$DESTDIR$1" || install -D -m 644 "$0" "$DESTDIR$1"',
  meson.current_source_dir() / 'inferd.conf',
  config_path,
)
