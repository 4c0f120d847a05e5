ops_sources += files(
  'container.c',
  'optional.c',
  'scan.c',
  'sequence.c',
  'sequence_parts.c',
)
