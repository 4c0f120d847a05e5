test(
  'machine',
  executable('test_machine', 'test_machine.c', dependencies: [suite_dep, daemon_dep]),
  suite: 'daemon',
)
