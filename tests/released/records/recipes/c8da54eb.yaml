# Recipe 2 as it ran. To go back to it, set  as_run: c8da54eb
scale:
  mm_per_pixel: [1.0]
zones: {}
routes: []
rules: []
number: 2
name: strip
model: files/c3faf5330cdea9e1/blob.onnx
backend: onnxruntime
cameras: []
part: {views: 1, frame_timeout_ms: 1000.0}
files: {group_by: file, name_pattern: '(.+)[_-][^_-]+'}
picture: {}
strip: {moves: up, join_mm: 2.0, maps: coils}
self_test:
  good: []
  bad: []
acceptance: {}
