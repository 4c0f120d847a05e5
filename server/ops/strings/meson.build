ops_sources += files(
  'concat.c',
  'elements.c',
  'full_match.c',
  'murmur.c',
  'ngrams.c',
  'normalizer.c',
  'regex.c',
  'regex_syntax.c',
  'split.c',
  'table.c',
  'tokenizer.c',
  'utf8.c',
  'vectorizer.c',
)

text_deps = [dependency('libpcre2-8'), dependency('libutf8proc')]
