## An edgeinspect station. A line that starts with one # is a setting that is off: remove the "# " to use it.
## Paths are relative to this file. `edgeinspect doctor` checks it; docs/config.md lists every key.
version: 1

## The name in records, metrics and MQTT topics. Default: the host's name.
# station: line-3

## ---- The model ----

## An ONNX model, or an engine from `edgeinspect build`. Left out, the demonstration model runs.
$model

## Or several, in place of `model`.
# models: [components.onnx, defects.onnx]

## Defaults: the fastest back end installed, and the model's own thresholds.
# backend: onnxruntime
# threads: 2
# min_score: 0.4
# iou: 0.45

## Pictures whose verdicts are known, judged at every start. Line outputs need these or a model with samples of its own.
# self_test: {good: golden/good, bad: golden/bad}

## The pixels that the network sees, as [left, top, right, bottom].
# region:
#   crop: [200, 100, 2400, 1900]
#   masks: [[200, 100, 500, 300]]

## For defects that vanish when the frame is shrunk.
# tile: {overlap: 0.2}

## ---- The camera ----

camera:
  ## `edgeinspect cameras` lists the names. For several, write `cameras:` and a list.
  device: $camera

  ## A setting that is left out stays as the feature file, or else the camera, has it.
  # features_file: camera.pfs
  # pixel_format: BayerRG8
  # exposure_us: 500
  # gain_db: 0
  # window: {x: 0, y: 0, width: 2592, height: 2048}

  ## software: the PLC's handshake or a GPIO line starts a part. hardware: the camera's own input does. free: none.
  # trigger: software

  ## With no camera at hand, Basler's emulator serves these pictures.
  # emulator_images: samples

## ---- Parts ----

part:
  ## From the trigger to the verdict. A part that takes longer is uninspected.
  # deadline_ms: 200

  ## From a trigger to its picture. With hardware triggers, at most half the time between parts.
  # frame_timeout_ms: 100

  ## Several pictures of a part that turns.
  # views: 4
  # view_interval_ms: 120

  ## With no trigger, parts are found in the picture.
  # presence: {empty: empty-belt.png, travel: horizontal}

## How image files make up a part: file, folder or name.
# files: {group_by: folder}

## Limits of a usable picture, from `edgeinspect reference`.
# picture: {reference: reference.yaml}

## An endless strip instead of parts.
# scale: {mm_per_pixel: 0.2}
# strip: {moves: up, speed_m_per_min: 60, maps: $coils}

## ---- Rules ----

## With none, any defect scraps the part. The severest outcome wins. See docs/rules.md.
# scale: {mm_per_pixel: 0.2}
# zones: {weld: [0, 900, 2592, 1100]}
# routes: [polish]
# rules:
#   - {name: large dent, class: dent, min_length_mm: 25}
#   - {name: dent on the weld, class: dent, zone: weld}
#   - {name: scratches, class: scratch, allowed: 2, verdict: rework, route: polish}
#   - {name: four screws, class: screw, exactly: 4}

## Finds the part first, so that zones, masks and crops follow it. They are then in the master picture's pixels.
# zones: {plate: [360, 280, 920, 680]}
# locate: {picture: master.png, zone: plate}

## Sizes and codes, in zones. With `model: none` they run alone. See docs/tools.md.
# scale: {mm_per_pixel: 0.2}
# zones: {bore: [430, 350, 610, 530]}
# measures: [{name: bore, kind: diameter, zone: bore, min_mm: 23.8, max_mm: 24.2}]
# codes: [{name: serial}]

## The plant's limits for `edgeinspect validate`. See docs/acceptance.md.
# acceptance: {max_escape_rate: 0.5%, max_false_reject_rate: 2%}

## Each recipe is laid over the keys above. The PLC or the page changes over by number.
## `as_run: CHECKSUM` brings back a recipe as it once ran here.
# start_recipe: 1
# recipes:
#   - {number: 1, name: small, camera: {exposure_us: 500}}
#   - {number: 2, name: large, camera: {exposure_us: 800}}

## ---- The line ----

## So many uninspected parts in a row stop the line. A driver that is silent for so long has hung.
# fail_safe: {latch_after: 5, stall_s: 10}

line:
  ## Lets files and the emulator drive the outputs. For rehearsals only.
  # simulation: true

  ## A PLC whose part number counts up by one has its lost triggers noticed. See docs/plc.md.
  # handshake: {consecutive_parts: true}

  ## Without an address, only this device can connect.
  # modbus:
  #   address: 192.0.2.10
  #   allowed_peers: [192.0.2.1]
  #   port: 502
  #   word_order: high_first

  # opcua:
  #   address: 192.0.2.10
  #   port: 4840
  #   certificate: opcua.pem
  #   private_key: opcua-key.pem
  #   username: plc
  #   password: $password

  ## The station polls these PLCs. The PLC runs the function block from deploy/plc.
  # logix: {address: 192.0.2.1, slot: 0, tag: EdgeInspect}
  # s7: {address: 192.0.2.1, slot: 1, db: 10}

  # mqtt:
  #   host: broker.example
  #   ca_file: plant-ca.pem
  #   username: line-3
  #   password: $password

  ## Lines go by name, or by offset with the chip's label. See docs/wiring.md.
  # gpio:
  #   trigger: {line: GPIO17, debounce_ms: 1}
  #   accept: {line: GPIO22, pulse_ms: 20}
  #   scrap: {line: GPIO23, delay_ms: 450, pulse_ms: 80}
  #   ready: GPIO24
  #   heartbeat: GPIO25

  ## The camera's own opto-isolated output.
  # camera_output: {accept: Line2}

## ---- Records, the page and energy ----

records:
  folder: $records
  # pictures_gb: 8
  # journal_gb: 8
  # accepted_every: 100

page:
  port: 8080
  # shifts: {Early: 06:00, Late: 14:00, Night: 22:00}

  ## For browsers on other machines, over HTTPS. They need a user (`edgeinspect users add`), or a shared password.
  # host: 0.0.0.0
  # password_file: page-password.txt

## For an estimate where there is no sensor, and for carbon.
# energy: {declared_w: 12, grid_g_co2e_per_kwh: 350}
