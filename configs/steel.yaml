# Hot-rolled steel strip. Each frame gets a verdict, and each coil a defect map. The limits are examples.
version: 1
name: steel

# Trained on NEU-DET's 200x200 patches (Song and Yan, Northeastern University).
model: ../engines/lfpd.onnx  # neu-fast.onnx is nearly as accurate, and far faster
# tile: true                # for frames much larger than those patches

camera:
  device: basler0
  pixel_format: Mono8
  exposure_us: 100
  rate_hz: 10               # fast enough for frames to overlap: strip that passes unseen is uninspected

scale:
  mm_per_pixel: 0.5

strip:
  moves: up                 # in the picture
  speed_m_per_min: 30       # or mm_per_count, with an encoder
  maps: ../runs/coils

routes: [grind]

rules:
  - name: crazing
    class: crazing
  - name: long scratch      # measured at its whole length, across frames
    class: scratches
    min_length_mm: 200
  - name: large inclusion
    class: inclusion
    min_area_mm2: 400
  - name: surface to grind
    class: [scratches, inclusion, patches, pitted_surface, rolled-in_scale]
    verdict: rework
    route: grind
