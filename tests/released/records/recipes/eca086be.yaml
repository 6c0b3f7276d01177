# Recipe 1 as it ran. To go back to it, set  as_run: eca086be
scale:
  mm_per_pixel: [0.5]
zones:
  face:
  - [4.0, 4.0]
  - [60.0, 4.0]
  - [60.0, 60.0]
  - [4.0, 60.0]
routes: []
rules:
- name: dents
  class: [dent]
  touching: false
  allowed: 0
  per: part
  verdict: scrap
- name: rust
  class: [rust]
  zone: face
  min_length_mm: 2.0
  touching: false
  allowed: 0
  per: part
  verdict: rework
  route: polish
number: 1
name: plates
model: files/c3faf5330cdea9e1/blob.onnx
backend: onnxruntime
cameras: []
part: {views: 1, frame_timeout_ms: 1000.0}
files: {group_by: file, name_pattern: '(.+)[_-][^_-]+'}
picture: {reference: files/fe6362ce2325b879/reference.yaml}
self_test:
  good: []
  bad: []
acceptance: {}
