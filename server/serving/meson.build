serving_needs = [runtime_dep, formats_dep, state_proto_dep]
serving_sources = files(
  'inputs.c',
  'kinds/graph/batch.c',
  'kinds/graph/graph.c',
  'kinds/graph/split.c',
  'model.c',
  'model_source.c',
  'registry.c',
  'request.c',
  'signatures.c',
  'scheduler/memory.c',
  'scheduler/preempt.c',
  'scheduler/queue.c',
  'scheduler/scheduler.c',
  'scheduler/slice.c',
  'scheduler/timer.c',
  'statistics.c',
  'threads.c',
)
serving_dep = declare_dependency(
  link_with: static_library('serving', serving_sources, dependencies: serving_needs),
  dependencies: serving_needs,
)
