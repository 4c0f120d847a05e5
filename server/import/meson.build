import_sources = files(
  'draft.c',
  'emit.c',
  'foreign.c',
  'import.c',
  'names.c',
  'native/native.c',
  'onnx/attribute.c',
  'onnx/branch.c',
  'onnx/compact.c',
  'onnx/external.c',
  'onnx/function.c',
  'onnx/graph.c',
  'onnx/importer.c',
  'onnx/lowerings.c',
  'onnx/mapping.c',
  'onnx/microsoft.c',
  'onnx/model.c',
  'onnx/node.c',
  'onnx/old_opsets.c',
  'onnx/order.c',
  'onnx/quantised.c',
  'onnx/scope.c',
  'onnx/tensor.c',
  'onnx/types.c',
  'problems.c',
  'tensors.c',
)
subdir('tflite')
import_needs = [runtime_dep, formats_dep, runtime_proto_dep, onnx_proto_dep]
import_dep = declare_dependency(
  link_with: static_library('import', import_sources, dependencies: import_needs),
  dependencies: import_needs,
)
