# Bash looks for a file named as the program is, so it needs a folder of its own.
custom_target(
  'bash_completion',
  output: 'inferctl',
  command: [manual_generator, '@OUTPUT@'],
  install: true,
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)
